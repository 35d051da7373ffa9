#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/scopes/name_families.hpp"
#include "analysis/steps/steps.hpp"

namespace opscope {

enum class Category : uint8_t { step, part, op, layer, task, function };
inline constexpr std::string_view kCategoryNames[] = {"step", "part", "op", "layer", "task", "function"};

// What ran in each of some sets of steps. A scope has its self time, and a layer what no layer below it has.
// A function of own code has the samples in which it is the innermost, and no operator runs; its count is of
// those.
struct StepProfile {
  // The last is a scope's kind, a task's class, a function's file, or for a layer "host" or "device".
  using Key = std::tuple<Category, std::string, std::string>;
  struct Work {
    int64_t time_ns = 0;
    int64_t count = 0;
  };

  std::map<Key, std::map<uint32_t, Work>> rows;  // by set
  LargeFamilies families;

  void merge(StepProfile other);
};

// The set that each step belongs to, by its rank and its start on the host.
using StepSets = std::map<std::pair<int32_t, int64_t>, uint32_t>;

// Only what happens `within` counts.
StepProfile profile_steps(const Tables& tables, const StepSets& sets, Window within = {});
// The same, where `set_of` gives the set of each of tables.steps, or nothing.
StepProfile profile_steps_by(const Tables& tables,
                             const std::function<std::optional<uint32_t>(const StepRow&)>& set_of,
                             Window within = {});

}  // namespace opscope
