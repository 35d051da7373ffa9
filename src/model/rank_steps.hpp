#pragma once

#include <map>

#include "model/tables.hpp"

// The steps of a whole rank, whether it is in memory or an outline.
namespace opscope {

inline RowView<StepRow> all_steps(const Tables& rank) {
  return rank.packed_steps.empty() ? RowView<StepRow>({}, rank.steps) : rank.packed_steps.view();
}

// Calls change(step) for each in order.
template <typename Change>
void change_steps(Tables& rank, Change change) {
  for (StepRow& step : rank.steps) change(step);
  rank.packed_steps.change_each(change);
}

// By their starts.
void sort_steps(Tables& rank);
// They are sorted then.
void replace_steps(Tables& rank, PackedRows<StepRow> steps);

// Whether there are enough light steps to judge a run by them. A run may end just after it has turned light.
inline bool light_steps_suffice(size_t light, size_t detailed) {
  return light > 0 && light >= std::min<size_t>(detailed, 100);
}

// Which of a rank's steps stand for the run. Warm-up steps do not, unless there are no others.
struct StepChoice {
  bool has_steps = false, has_warm = false, is_sampled = false;
  bool has_both = false;                  // light steps and detailed ones, after warm-up
  bool goes_by_light = true;              // where it has
  bool keeps_tasks = false;               // light steps have their tasks
  bool has_opening = false;               // it is sampled, and its first steps are all detailed
  std::vector<std::string> begun_labels;  // whose first step a selection leaves out, in order
  // Of a long run, only a sample is judged. Each step of an even one stands for so many.
  double stands_for = 1;
  // A sample of the slowest steps has instead the count and the time of all the usual ones.
  uint64_t run_steps = 0;
  int64_t run_ns = 0;

  bool has_first_of(const std::string& label) const {
    return !std::ranges::binary_search(begun_labels, label);
  }
  // Detailed steps are slower than light ones, so the two are never judged together.
  template <typename Step>
  bool is_usual(const Step& step) const {
    return counts(step) && (!has_both || step.detailed != goes_by_light);
  }
  int64_t steps_in_run(int64_t judged) const {
    return static_cast<int64_t>(static_cast<double>(judged) * stands_for);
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

// What every piece of a rank must know of all its steps.
struct StepCensus {
  StepChoice choice;
  // Where the warm-up steps at the start end on the host, if other steps follow them.
  std::optional<int64_t> end_of_warmup_ns;
  uint64_t finished = 0;
  uint64_t selected = 0;         // of those
  uint64_t warm = 0, whole = 0;  // of these: after warm-up; and with their events
  // The threads that have steps, with the times in which each has left them to others, as after a warm-up.
  std::map<ThreadId, std::vector<Interval>> threads;
};

// An outline has its own at hand.
std::shared_ptr<const StepCensus> census_of(const Tables& rank);
inline StepChoice choose_steps(const Tables& rank) { return census_of(rank)->choice; }
inline std::optional<int64_t> end_of_warmup_ns(const Tables& rank) {
  return census_of(rank)->end_of_warmup_ns;
}

}  // namespace opscope
