#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opscope {

struct StepTime {
  int64_t index = 0;
  int64_t time_ns = 0;
};

// One step that is far slower than the usual one, or several in a row that are alike.
struct SlowStretch {
  size_t place = 0, steps = 0;
  int64_t excess_ns = 0;  // over the usual step, in all
};

// Stalls that come at even distances, as checkpoints do. A busy machine's do not.
struct StallSeries {
  std::vector<SlowStretch> stalls;
  double period = 0;
  // The share of steps that stall. It does not depend on where in a period the run begins or ends.
  double share = 0;
};

struct PeriodicStalls {
  std::vector<StallSeries> series;
  std::vector<SlowStretch> strays;
};

// `steps` are in order.
PeriodicStalls periodic_stalls(std::span<const StepTime> steps);

}  // namespace opscope
