#pragma once

#include "analysis/ranks/collective_match.hpp"
#include "analysis/ranks/straggler.hpp"

namespace opscope {

// They can show a rank that is slow in only part of the run.
inline constexpr size_t kManyShares = 64, kEnoughForManyShares = 64 * kManyShares;

// In place of steps, where a trace has none: equal shares of the rank's matched collectives.
std::vector<std::vector<StepSplit>> shares_of_collectives(const MatchedCollectives& matched, size_t ranks,
                                                          SampledBy sampled_by);

}  // namespace opscope
