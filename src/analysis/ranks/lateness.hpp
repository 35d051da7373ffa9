#pragma once

#include <optional>
#include <vector>

#include "analysis/ranks/collective_match.hpp"

// For how long a rank that is late for collectives holds the others up. They may work on beside a collective
// that they have entered, as from one of DDP's buckets to the next. The rank then carries its lateness along,
// and that counts once.
namespace opscope {

// Marks each collective that its rank follows with another of its name and group before it has ended. That is
// left out where operators show better what the rank did meanwhile.
void mark_overtaken(RankCollectives& collectives);

struct LateArrival {
  Interval time;  // from the typical other rank's arrival to its own
  const RankCollectives::Part* part;
  std::optional<int64_t> blocked_ns;      // since when the others were in a recorded wait
  bool is_overtaken, waits_are_recorded;  // on the others
};

// Of the collective's member at `late`, which came after `others_ns`.
LateArrival late_arrival(std::span<const MatchedCollectives::Member> members, size_t late, int64_t others_ns,
                         std::span<const RankCollectives> ranks);

// The time in which the others were in any of these before the rank was.
int64_t awaited_ns(const std::vector<LateArrival>& arrivals);
// The part of it in which they stood still.
int64_t held_up_ns(std::vector<LateArrival> arrivals);

}  // namespace opscope
