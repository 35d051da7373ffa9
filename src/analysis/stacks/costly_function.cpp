#include "analysis/stacks/costly_function.hpp"

#include <cmath>

namespace opscope {

bool is_own_business(const SampledTurns::Seen& seen, const SampledTurns& turns, const SteadySteps& steps) {
  if (!is_in_steady_step(seen, steps) || seen.moment.doing >= Doing::communication || is_model_work(seen))
    return false;
  // An operator has no frame. Where it has no scope either, it looks like own code that let go of the GIL.
  const bool may_be_operator =
      seen.moment.state == ThreadState::native || seen.moment.state == ThreadState::lock;
  return shows_operators(seen, turns, steps) || !may_be_operator || seen.traits.in_library;
}

std::optional<Finding> costliest_function(const SampledTurns& turns, const SteadySteps& steps,
                                          const SampledTurns::Weigh& weigh, int64_t& error_ns,
                                          double least_share) {
  constexpr int64_t kLeastHostStepNs = 1'000'000;
  constexpr size_t kLeastHostSteps = 3;
  Finding finding = steps.blank(turns);
  finding.blame = turns.blame(weigh, 0);
  if (!finding.blame) return std::nullopt;
  std::set<const StepSplit*> met;
  int64_t samples = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    if (!is_under(*finding.blame, seen) || weigh(seen) == 0) return;
    met.insert(&seen.turn);
    samples += seen.moment.count;
  });
  finding.cost_ns = std::min(finding.blame->time_ns, finding.whole_ns);
  const auto cost_ns = static_cast<double>(finding.cost_ns), whole_ns = static_cast<double>(finding.whole_ns);
  if (samples < kLeastHostSamples || met.size() < std::min<size_t>(kLeastHostSteps, finding.steps) ||
      cost_ns < least_share * whole_ns ||
      finding.cost_ns < kLeastHostStepNs * static_cast<int64_t>(finding.steps))
    return std::nullopt;
  error_ns =
      std::llround(1.96 * cost_ns * std::sqrt((1 - cost_ns / whole_ns) / static_cast<double>(samples)));
  if (cost_ns - static_cast<double>(error_ns) < least_share * whole_ns * 2 / 3) return std::nullopt;
  return finding;
}

double share_that(const SampledTurns& turns, const SampledTurns::Weigh& weigh, const Blame& blame,
                  const std::function<bool(const SampledTurns::Seen&)>& holds) {
  double sum_ns = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    if (holds(seen) && is_under(blame, seen)) sum_ns += static_cast<double>(weigh(seen));
  });
  return sum_ns / static_cast<double>(blame.time_ns);
}

}  // namespace opscope
