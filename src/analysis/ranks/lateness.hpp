#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/ranks/collective_match.hpp"
#include "analysis/ranks/straggler.hpp"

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
  std::optional<int64_t> blocked_ns;                // since when the others were in a recorded wait
  bool is_overtaken, waits_are_recorded, is_heard;  // on the others
};

// Of the collective's member at `late`, which came after `others_ns`.
LateArrival late_arrival(std::span<const MatchedCollectives::Member> members, size_t late, int64_t others_ns,
                         std::span<const RankCollectives> ranks);
// How long a member that came before the others waited for them: all that time, unless its waits are
// recorded.
int64_t waited_ns(const MatchedCollectives::Member& early, int64_t others_ns,
                  std::span<const RankCollectives> ranks);

// By rank, the time in which it waited in sends and receives. Those that have none are left out.
using TransferTimes = std::map<int32_t, Coverage>;
TransferTimes transfer_times(std::span<const RankCollectives> ranks);

// Sets both times of a step of `rank` that has its peers.
void measure_lateness(LateStep& step, std::vector<LateArrival> arrivals, const RankCollectives& rank,
                      const TransferTimes& transfers);
// The same where collectives are thinned, as it may be late for just those that are left out. It is as late
// as the others have more communication and less work. `of_job` has all ranks' steps of its index.
void measure_thinned(LateStep& step, const std::shared_ptr<const std::vector<const StepSplit*>>& of_job);

}  // namespace opscope
