#pragma once

#include <functional>
#include <span>

#include "analysis/stacks/blame.hpp"
#include "analysis/stacks/moments.hpp"
#include "analysis/steps/steps.hpp"

namespace opscope {

// The moments of one rank, by the judged step that each lies in. A step takes in the time since the one
// before.
class SampledTurns {
 public:
  struct Seen {
    const StackMoment& moment;
    const StackTraits& traits;
    const StepSplit& turn;
  };
  // Gives the time that a moment counts for, or 0.
  using Weigh = std::function<int64_t(const Seen&)>;

  // The turns are in order, and the symptoms are settled. Both must outlive this.
  SampledTurns(std::span<const StepSplit* const> turns, const StackSymptoms& symptoms);

  std::span<const StepSplit* const> turns() const { return turns_; }
  const StackSymptoms& symptoms() const { return symptoms_; }
  const Blamer& blamer() const { return blamer_; }
  // The training loop: the functions that most of the model's work is under.
  const UsualCode& loop() const { return loop_; }
  bool is_of_loop(const Source& source) const { return loop_.has(symptoms_.tree, source); }

  void for_each(const std::function<void(const Seen&)>& visit) const;
  NodeTimes times(const Weigh& weigh) const;
  // Nothing unless one function has `least_share` of the weighed time, on enough samples to tell.
  std::optional<Blame> blame(const Weigh& weigh, double least_share, const UsualCode& usual) const;
  std::optional<Blame> blame(const Weigh& weigh, double least_share) const {
    return blame(weigh, least_share, loop_);
  }

 private:
  std::span<const StepSplit* const> turns_;
  const StackSymptoms& symptoms_;
  Blamer blamer_;
  std::vector<const StepSplit*> turn_of_moment_;
  UsualCode loop_;
};

// Whether a framework is working on the model, as against the program's own code running or waiting.
bool is_model_work(const SampledTurns::Seen& seen);

}  // namespace opscope
