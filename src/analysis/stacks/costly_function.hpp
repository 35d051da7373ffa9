#pragma once

#include "analysis/stacks/host_findings.hpp"

// What the findings about one function of the program share.
namespace opscope {

// One function must cost this share of the time, and no less than two thirds of it within the sampling's
// error.
inline constexpr double kLeastHostShare = 0.15;
inline constexpr int64_t kLeastHostSamples = 10;

inline bool is_in_steady_step(const SampledTurns::Seen& seen, const SteadySteps& steps) {
  return seen.moment.role == ThreadRole::steps && !steps.slow.contains(&seen.turn);
}

inline bool shows_operators(const SampledTurns::Seen& seen, const SampledTurns& turns,
                            const SteadySteps& steps) {
  return turns.symptoms().has_operators && (!steps.is_light || seen.turn.detailed);
}

inline bool is_under(const Blame& blame, const SampledTurns::Seen& seen) {
  return std::ranges::binary_search(blame.nodes, seen.moment.node);
}

// Whether the step's thread is in the program's own business, which no other finding covers.
bool is_own_business(const SampledTurns::Seen& seen, const SampledTurns& turns, const SteadySteps& steps);

// A finding for the function with the most of the weighed time, if that is surely so large a share of the
// steps.
std::optional<Finding> costliest_function(const SampledTurns& turns, const SteadySteps& steps,
                                          const SampledTurns::Weigh& weigh, int64_t& error_ns,
                                          double least_share = kLeastHostShare);

// Of the weighed time under the blamed function, the share of which `holds` is true.
double share_that(const SampledTurns& turns, const SampledTurns::Weigh& weigh, const Blame& blame,
                  const std::function<bool(const SampledTurns::Seen&)>& holds);

}  // namespace opscope
