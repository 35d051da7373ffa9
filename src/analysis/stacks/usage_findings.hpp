#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/stacks/turns.hpp"

// What the counters of a rank's processes show to be wrong.
namespace opscope {

// How many cores the rank's processes kept busy in its steps, on average.
double cores_in_use(std::span<const StepSplit* const> turns, const StackSymptoms& symptoms);

// `cores_used` is of all the job's ranks on this rank's host. Other programs' load is no fault of the job's.
std::optional<Finding> find_lack_of_cores(const SampledTurns& turns,
                                          const std::function<double()>& cores_used, bool has_device);
std::optional<Finding> find_resident_growth(const SampledTurns& turns, const StepChoice& choice);

}  // namespace opscope
