#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/durations.hpp"
#include "model/tables.hpp"

namespace opscope {

// What an eager runtime measured, one by one.
struct StagesResult {
  struct Entry {
    int32_t rank = 0;
    int64_t tid = 0;
    std::string name;
    std::string flag;                 // of a point
    int64_t time_ns = 0;              // when it was recorded
    std::optional<int64_t> start_ns;  // of a point, or of a launch or a scope with both its times
    std::optional<int64_t> cost_ns;   // for a point, the time since its thread's previous one
  };

  // Each by rank, and then in time order.
  PackedRows<Entry> points, costs, launches;

  void merge(const StagesResult& other);
};

enum class Resets : bool { heeded, ignored };

// A reset leaves out what its process recorded before it.
StagesResult analyse_stages(const Trace& trace, Resets resets);

struct StageGroup {
  std::string name, flag;
  uint64_t count = 0;
  int64_t total_ns = 0;
  Durations costs;
};

// By name and flag, in the order in which they first came. A large family of names or flags is one group.
std::vector<StageGroup> group_stages(const PackedRows<StagesResult::Entry>& entries);

}  // namespace opscope
