#pragma once

#include "analysis/ranks/collective_match.hpp"

namespace opscope {

// Whether no rank can leave it before all have entered, so that it ends on all at about the same moment. A
// broadcast's root may be done long before the others arrive.
bool ends_together(std::string_view collective_name);

// The same, or a kernel whose name does not say what it does, as "ncclDevKernel_Generic". Its ends must show.
bool may_end_together(std::string_view collective_name, bool is_on_device);

// Moves each member's time to the first rank's clock, and fills in the offsets and the error. Ranks of one
// host share a clock. Another's offset is the median difference of the ends of the collectives that it
// shares, taken afresh every so often, as clocks drift. Only the first `trusted` collectives count for that.
void align_clocks(std::span<const RankCollectives> ranks, size_t trusted, MatchedCollectives& matched);

}  // namespace opscope
