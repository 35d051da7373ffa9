#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/stacks/turns.hpp"

namespace opscope {

// Steps of one label that grow longer all through the run. It needs no samples, but names a function by them.
std::optional<Finding> find_step_drift(const SampledTurns& turns);

}  // namespace opscope
