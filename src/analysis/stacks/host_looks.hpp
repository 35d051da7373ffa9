#pragma once

#include "analysis/stacks/causes.hpp"
#include "analysis/stacks/host_findings.hpp"

// Looks for a rank's faults on the host: in all its time, without long pauses, and since it became slower.
namespace opscope {

// `slow` is the rank's `slow-step`, or null.
SteadySteps steady_steps_of(const JudgedRank& rank, const SampledTurns& turns, const Finding* slow);
std::vector<Finding> find_faults_on_host(std::span<const JudgedRank> ranks, size_t place,
                                         const SampledTurns& turns, const SteadySteps& steps,
                                         const Finding* slow);

}  // namespace opscope
