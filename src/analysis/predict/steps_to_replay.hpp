#pragma once

#include "analysis/predict/excerpt.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {

struct StepsToReplay {
  StepChoice choice;
  Excerpt::Kind kind = Excerpt::Kind::any;
  int64_t light_since_ns = INT64_MAX;
  StringId label{};
  uint64_t all_steps = 0;
  Window starts;  // of the steps; everything where there are none
  int64_t end_ns = INT64_MAX;
  bool are_too_large = false;  // one step would not fit in memory

  bool is_of_kind(const StepRow& step) const {
    if (step.excluded || step.unfinished || !choice.counts(step)) return false;
    if (kind == Excerpt::Kind::any || kind == Excerpt::Kind::light)
      return !step.detailed || !choice.is_sampled;
    return step.detailed && (step.start_ns < light_since_ns) == (kind == Excerpt::Kind::opening);
  }
  bool counts(const StepRow& step) const {
    return all_steps == 0 || (step.label == label && is_of_kind(step));
  }
};

// Some from the middle of the run, as many as take a bounded memory in a job of so many ranks.
StepsToReplay choose_excerpt(const Tables& rank, size_t ranks, bool needs_detail);
// The same for the one turn of a rank that has no steps. Gives whether it was too long.
bool shorten(Turn& all, const Tables& tables, size_t ranks);

}  // namespace opscope
