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

// Some from the middle of the run, as many as a rank can load.
StepsToReplay choose_excerpt(const Tables& rank, bool needs_detail);

// After their end, their tasks may wait behind those of other steps, which `tables` then lacks in part: where
// the device is far behind, or runs its tasks out of order. Gives until when to load them again.
std::optional<int64_t> queued_until(const Tables& tables, const Tables& rank, const StepsToReplay& chosen);
// Whether a rank can load that time too.
bool fits_beside_steps(const Tables& rank, Interval more);

// Once they are loaded, it is known how much of a replay's memory they would take, which the ranks share.
// Leaves the middle ones that fit, and gives false if not even one does.
bool keep_what_fits(std::vector<Turn>& turns, const std::function<bool(const Turn&)>& counts,
                    const Tables& tables, size_t ranks);
// The same for the one turn of a rank that has no steps. Gives whether it was too long.
bool shorten(Turn& all, const Tables& tables, size_t ranks);

}  // namespace opscope
