#pragma once

#include "analysis/findings/findings.hpp"

namespace opscope {

// A step is slow from so much beyond the typical one on. A busy machine takes a core away for about 15 ms.
inline int64_t least_slow_excess_ns(int64_t typical_ns) { return typical_ns / 2 + 15'000'000; }

// What the slow ones of some steps spend beyond a typical step. It is no fault of every step.
struct SlowExcess {
  int64_t all_ns = 0, communication_ns = 0, memory_ns = 0;
  int64_t idle_ns = 0;                   // with no task, no wait for input and no compiling
  int64_t runtime_ns = 0, other_ns = 0;  // of those parts
};

SlowExcess excess_of_slow_steps(std::span<const StepSplit* const> steps);
// A pause between steps, as for an evaluation or until the next request, is long from this on. It is no part
// of what the steps' own faults are held against.
int64_t least_long_pause_ns(std::span<const StepSplit* const> turns);

// Of one rank's usual steps, those far slower than the median of their label and kind. Time that another
// finding has, which is compiling, and input if the rank is input-bound, makes no step slow.
std::optional<Finding> find_slow_steps(std::span<const StepSplit> steps, const StepChoice& choice,
                                       bool is_input_bound);

// All ranks of a job are slow together. This is largest on the one that did not spend the time waiting.
int64_t own_excess_ns(const SlowStep& step);

void explain(SlowStep& step, const StepProfile& profile);

}  // namespace opscope
