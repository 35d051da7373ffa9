#pragma once

#include <vector>

#include "analysis/ranks/collective_match.hpp"

namespace opscope {

// Marks each collective that its rank follows with another of its name and group before it has ended.
void mark_overtaken(RankCollectives& collectives);

// A collective that a rank was late for.
struct LateArrival {
  Interval time;  // from the typical other rank's arrival to its own
  const RankCollectives::Part* part;
  bool others_went_on;  // most of them have it overtaken
};

// The time in which the others were in any of these before the rank was.
int64_t awaited_ns(const std::vector<LateArrival>& arrivals);

// How long they stood still for it. Where they go on without waiting, as from one of DDP's buckets to the
// next, the rank carries its lateness along, and that counts only in the last.
int64_t held_up_ns(std::vector<LateArrival> arrivals);

}  // namespace opscope
