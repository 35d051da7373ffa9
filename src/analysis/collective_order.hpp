#pragma once

#include "analysis/collective_match.hpp"

// Matches the collectives that have no number by their order, and tests that against their times. Order alone
// proves nothing: a rank's trace may begin a few collectives later than another's, or lack one.
namespace opscope {

// Adds to `matched`, which holds those that have numbers, and aligns the clocks for all.
void match_by_order(std::span<const RankCollectives> ranks, MatchedCollectives& matched);

}  // namespace opscope
