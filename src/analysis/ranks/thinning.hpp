#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

// Keeps a rank's collectives to a bound, by a choice that is the same on every rank. Each halving keeps a
// part of what was kept, so ranks that halve by themselves still share the smallest of their samples. A
// series is a group's collectives, or those of one name that have no number, and only the long ones are
// halved.
namespace opscope {

struct RankCollectives;

using Halvings = std::map<std::string, int, std::less<>>;  // by the series' group or name

// Collectives with no number are sampled in two ways. Order fails where a rank began late or lost one, and
// time where clocks disagree.
enum class SampledBy : uint8_t { both, order, time };

// The least of a rank's at which they may be thinned.
size_t most_collectives(size_t ranks);
// Call it whenever more have come, with the rank's steps so far.
void thin(RankCollectives& own, size_t steps, size_t ranks);
// Leaves those that `own.halvings` keep.
void keep_thinned(RankCollectives& own, SampledBy sampled_by);

}  // namespace opscope
