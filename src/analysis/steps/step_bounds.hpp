#pragma once

#include <optional>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

// Finds the step in whose host range something happened. It is for one thread to use.
class StepFinder {
 public:
  explicit StepFinder(const Tables& tables);

  // A row of tables.steps. A thread that has steps of its own belongs to no others.
  std::optional<size_t> find(ThreadId thread, int64_t time_ns) const {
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

// Which of a rank's steps stand for the run. Warm-up steps do not, unless there are no others.
struct StepChoice {
  bool has_steps = false, has_warm = false, is_sampled = false;
  bool has_both = false;      // light steps and detailed ones, after warm-up
  bool goes_by_light = true;  // where it has
  bool keeps_tasks = false;   // light steps have their tasks
  bool has_opening = false;   // it is sampled, and its first steps are all detailed

  // Detailed steps are slower than light ones, so the two are never judged together.
  template <typename Step>
  bool is_usual(const Step& step) const {
    return counts(step) && (!has_both || step.detailed != goes_by_light);
  }
  StepChoice by(bool light) const {
    StepChoice other = *this;
    other.goes_by_light = light;
    return other;
  }
  // For what is judged within each kind, or what detail cannot feign. Steps that a runtime details with its
  // own profiler vary too much.
  StepChoice both_kinds() const {
    StepChoice other = *this;
    other.has_both = has_both && !has_opening;
    return other;
  }
  // Those in which a device's time is judged.
  template <typename Step>
  bool has_tasks(const Step& step) const {
    return keeps_tasks ? is_usual(step) : has_operators(step);
  }
  // In light mode only the detailed steps have operators.
  template <typename Step>
  bool has_operators(const Step& step) const {
    return counts(step) && (step.detailed || !is_sampled);
  }
  template <typename Step>
  bool counts(const Step& step) const {
    return !step.bare && !(step.warmup && has_warm);
  }
};

// `rank` may be an outline, and is not a piece.
StepChoice choose_steps(const Tables& rank);

// Where the warm-up steps at the start end on the host, if other steps follow them.
std::optional<int64_t> end_of_warmup_ns(const Tables& tables);

}  // namespace opscope
