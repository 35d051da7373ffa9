#pragma once

#include <optional>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/rank_steps.hpp"

namespace opscope {

// Finds the step in whose host range something happened. It is for one thread to use.
class StepFinder {
 public:
  explicit StepFinder(const Tables& tables);

  // A row of tables.steps. A thread that has steps of its own belongs to no others. It is valid until the
  // next call.
  const std::optional<size_t>& find(ThreadId thread, int64_t time_ns) const {
    if (thread != last_.thread || !last_.time.holds(time_ns)) last_ = look_up(thread, time_ns);
    return last_.row;
  }

 private:
  // An answer, and all the time for which it is the same.
  struct Found {
    ThreadId thread = ThreadId::none;
    Window time{0, 0};
    std::optional<size_t> row;
  };

  Found look_up(ThreadId thread, int64_t time_ns) const;

  const Tables& tables_;
  Column<ThreadId, std::vector<size_t>> by_thread_;
  Column<ProcessId, std::vector<size_t>> by_process_;
  std::vector<size_t> all_;
  SearchHint hint_;
  mutable Found last_;
};

// For each of tables.steps: from the later of its host start and the previous step's end, to the later of its
// host end and the end of the last task that it launched. One that a device timed has those times.
std::vector<Interval> step_bounds(const Tables& tables);

}  // namespace opscope
