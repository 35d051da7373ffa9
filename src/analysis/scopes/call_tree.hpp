#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/scopes/name_families.hpp"
#include "analysis/self_time.hpp"

namespace opscope {

// Scopes by their path from the outermost, over all threads, with the tasks that they launched as leaves.
struct CallTree {
  struct Frame {
    uint32_t parent = 0;
    std::string name;
    std::string kind;  // or for a task, its class
    bool is_task = false;
    int64_t count = 0;
    int64_t self_ns = 0;
  };

  std::vector<Frame> frames{{}};  // the first is the root, and a parent comes before its children
  std::unordered_multimap<size_t, uint32_t> by_hash;  // of a frame's parent and name
  LargeFamilies families;

  uint32_t frame(uint32_t parent, std::string_view name, std::string_view kind, bool is_task = false);
  void merge(const CallTree& other);
};

// Scopes that had ended by `since_ns` are left out. One that never finished has the time that is known of it.
CallTree analyse_calls(const Tables& tables, const SelfTimes& self_ns, int64_t since_ns = INT64_MIN);

}  // namespace opscope
