#pragma once

#include <unordered_map>

#include "model/tables.hpp"

namespace opscope::ascend {

// A block's row has the total of its own allocator, which is PyTorch's or the graph engine's. The record of
// levels has the sum of both at the same moment, as a counter.
inline void take_joint_totals(Tables& tables) {
  std::unordered_map<int64_t, int64_t> totals;
  for (const CounterSample& sample : tables.counters) {
    if (tables.strings[sample.name].ends_with("PTA+GE allocated bytes") && sample.value >= 0 &&
        sample.value < 0x1p62)
      totals[sample.time_ns] = static_cast<int64_t>(sample.value);
  }
  for (Allocation& row : tables.allocations) {
    if (const auto found = totals.find(row.time_ns); found != totals.end())
      row.allocated_bytes = found->second;
  }
}

}  // namespace opscope::ascend
