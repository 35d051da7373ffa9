#pragma once

#include "analysis/ranks/collective_match.hpp"

// Matches the collectives that have no number by when they end. That serves where order does not: a rank's
// trace begins late or lacks some, or several subgroups run kernels of one name.
namespace opscope {

// Adds to `matched`, which holds those that have numbers, and aligns the clocks for all.
void match_by_time(std::span<const RankCollectives> ranks, bool has_proven_clocks,
                   MatchedCollectives& matched);

}  // namespace opscope
