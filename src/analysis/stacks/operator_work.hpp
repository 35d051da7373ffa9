#pragma once

#include "analysis/stacks/host_findings.hpp"

// Functions of the program whose cost lies in operators, and is yet no part of training the model.
namespace opscope {

// One whose real operators lie outside the passes or outweigh the backward pass, such as a statistic or a
// constant.
std::optional<Finding> find_operators_aside(const SampledTurns& turns, const SteadySteps& steps);
// One that calls so many small operators that the backward pass is slow too.
std::optional<Finding> find_small_graph(const SampledTurns& turns, const SteadySteps& steps);

}  // namespace opscope
