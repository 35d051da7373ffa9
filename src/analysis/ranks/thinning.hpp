#pragma once

#include <cstddef>
#include <cstdint>

// Keeps a rank's collectives to a bound, by a choice that is the same on every rank. Each halving keeps a
// part of what was kept, so ranks that halve by themselves still share the smallest of their samples.
namespace opscope {

struct RankCollectives;

// The least of a rank's at which they may be thinned.
size_t most_collectives(int32_t world_size);
// Call it whenever more have come, with the rank's steps so far.
void thin(RankCollectives& own, size_t steps, int32_t world_size);
// Leaves those that `own.halvings` keep.
void keep_thinned(RankCollectives& own);

}  // namespace opscope
