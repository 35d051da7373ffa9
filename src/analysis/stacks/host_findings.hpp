#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/stacks/turns.hpp"

// Python that holds up the steps, by running or by waiting.
namespace opscope {

// The steps that a finding is of, and whether their operators were recorded.
struct SteadySteps {
  std::set<const StepSplit*> slow;  // which have a finding of their own
  bool is_light = false;            // only detailed steps have operators

  Finding blank(const SampledTurns& turns) const;
};

// `host-code` and `host-wait`.
std::vector<Finding> find_host_faults(const SampledTurns& turns, const SteadySteps& steps);
std::optional<Finding> find_fight_for_gil(const SampledTurns& turns, const SteadySteps& steps);

}  // namespace opscope
