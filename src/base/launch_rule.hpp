#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace opscope {

// How much later than its task a launch may seem to be, where opscope has aligned the two clocks itself. A
// launch that is later still has an id that came round again.
inline constexpr int64_t kMostLaunchSkewNs = 1'000'000;
// Another profiler's clocks may be off by any amount, and its trace is too short for an id to come round.
inline constexpr int64_t kAnyLaunchSkewNs = INT64_MAX;

inline bool may_be_launch(int64_t time_ns, int64_t task_start_ns, int64_t most_skew_ns) {
  return time_ns - task_start_ns <= most_skew_ns;
}

// Which of the launches that have a task's id is its own; `last` if none is. They are in the order of their
// times. Ids wrap around, so the last launch before the task wins; else the first, if the clocks can explain
// that.
template <typename Launches, typename TimeOf>
Launches launch_of_task(Launches first, Launches last, int64_t start_ns, int64_t most_skew_ns,
                        TimeOf time_of) {
  Launches after = std::ranges::upper_bound(first, last, start_ns, {}, time_of);
  if (after != first) return --after;
  return first != last && may_be_launch(std::invoke(time_of, *first), start_ns, most_skew_ns) ? first : last;
}

}  // namespace opscope
