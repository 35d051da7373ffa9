#pragma once

#include <map>

#include "analysis/ranks/collective_match.hpp"

// Matches the collectives that have no number by their order, and tests that against their times. Order alone
// proves nothing: a rank's trace may begin a few collectives later than another's, or lack one.
namespace opscope {

// How far apart the ends of one collective may be on its devices.
inline constexpr int64_t kEndToleranceNs = 100'000;

// By group and name, and then by rank. Those that cannot be matched at all are counted in `matched`.
using UnnumberedSeries = std::map<std::pair<std::string_view, std::string_view>,
                                  std::map<uint32_t, std::vector<const RankCollectives::Part*>>>;
UnnumberedSeries unnumbered_series(std::span<const RankCollectives> ranks, MatchedCollectives& matched);

uint64_t count_selected(const std::vector<MatchedCollectives::Member>& members);
int64_t spread_of_ends(const std::vector<MatchedCollectives::Member>& members);

// Adds to `matched`, which holds those that have numbers, and aligns the clocks for all.
void match_by_order(std::span<const RankCollectives> ranks, bool has_proven_clocks,
                    MatchedCollectives& matched);

}  // namespace opscope
