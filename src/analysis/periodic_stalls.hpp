#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opscope {

struct StepTime {
  int64_t index = 0;
  int64_t time_ns = 0;
};

// For each of some steps in order, whether it is one of a series of stalls that come at even distances
// throughout the run, as checkpoints do. A busy machine's do not.
std::vector<bool> periodic_stalls(std::span<const StepTime> steps);

}  // namespace opscope
