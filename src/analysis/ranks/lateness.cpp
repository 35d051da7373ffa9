#include "analysis/ranks/lateness.hpp"

#include <map>

#include "analysis/median.hpp"

namespace opscope {
namespace {

constexpr size_t kMostPeersAsked = 9;

using NameAndGroup = std::pair<uint32_t, uint32_t>;

NameAndGroup name_and_group_of(const RankCollectives::Part& part) { return {part.name, part.group}; }

// The recorded wait that is open then, on the rank's own clock.
std::optional<Interval> wait_at(const RankCollectives& rank, int64_t time_ns) {
  const auto after = std::ranges::upper_bound(rank.waits, time_ns, {}, &Interval::start_ns);
  return after != rank.waits.begin() && after[-1].end_ns >= time_ns ? std::optional(after[-1]) : std::nullopt;
}

// The time in which the others were in any of these before the rank was, and may have waited.
int64_t awaited_ns(const std::vector<LateArrival>& arrivals) {
  std::vector<Interval> times;
  for (const LateArrival& arrival : arrivals) {
    if (!arrival.is_heard) {
      times.push_back(arrival.time);
    } else if (arrival.blocked_ns) {
      times.push_back({*arrival.blocked_ns, arrival.time.end_ns});
    }
  }
  return Coverage(std::move(times)).total_ns();
}

// The part of it in which they stood still.
int64_t held_up_ns(std::vector<LateArrival> arrivals) {
  std::ranges::sort(arrivals, std::greater(), [](const LateArrival& arrival) { return arrival.time.end_ns; });
  struct Later {
    int64_t late_ns;
    bool was_carried;
  };
  std::map<NameAndGroup, Later> later;
  std::vector<Interval> waits;
  for (const LateArrival& arrival : arrivals) {
    const int64_t late_ns = arrival.time.length_ns();
    const auto [next, is_last] = later.try_emplace(name_and_group_of(*arrival.part));
    // A wait would have ended the lateness. With none on record, one that is not overtaken may have had one.
    const bool lasts = late_ns <= next->second.late_ns + next->second.late_ns / 4 &&
                       (arrival.waits_are_recorded || next->second.was_carried);
    const bool is_carried =
        !arrival.blocked_ns && (arrival.is_heard || (!is_last && (arrival.is_overtaken || lasts)));
    if (!is_carried)
      waits.push_back({arrival.blocked_ns.value_or(arrival.time.start_ns), arrival.time.end_ns});
    next->second = {late_ns, is_carried};
  }
  return Coverage(std::move(waits)).total_ns();
}

}  // namespace

void mark_overtaken(RankCollectives& collectives) {
  if (collectives.waits.empty() && !collectives.has_light_steps) return;
  std::map<NameAndGroup, RankCollectives::Part*> last;
  for (RankCollectives::Part& part : collectives.parts) {
    if (RankCollectives::Part* const before = std::exchange(last[name_and_group_of(part)], &part))
      before->is_overtaken = part.time.start_ns < before->time.end_ns;
  }
}

LateArrival late_arrival(std::span<const MatchedCollectives::Member> members, size_t late, int64_t others_ns,
                         std::span<const RankCollectives> ranks) {
  const int64_t arrival_ns = members[late].time.start_ns;
  std::vector<int64_t> blocked_ns;
  size_t asked = 0, overtaken = 0, with_waits = 0, heard = 0;
  for (size_t at = 0; at < members.size() && asked < kMostPeersAsked; ++at) {
    const auto& [rank, part, time] = members[at];
    if (time.start_ns > others_ns || at == late) continue;
    const int64_t ahead_ns = part->time.start_ns - time.start_ns;
    if (const auto wait = wait_at(ranks[rank], arrival_ns + ahead_ns); wait && !part->is_on_device)
      blocked_ns.push_back(wait->start_ns - ahead_ns);
    ++asked;
    overtaken += part->is_overtaken ? 1 : 0;
    with_waits += !ranks[rank].waits.empty() && !part->is_on_device ? 1 : 0;
    heard += part->is_heard && !part->is_on_device ? 1 : 0;
  }
  const auto is_most = [&](size_t count) { return 2 * count > asked; };
  return {{others_ns, arrival_ns},
          members[late].part,
          is_most(blocked_ns.size()) ? std::optional(std::max(median(blocked_ns), others_ns)) : std::nullopt,
          is_most(overtaken),
          is_most(with_waits),
          is_most(heard)};
}

int64_t waited_ns(const MatchedCollectives::Member& early, int64_t others_ns,
                  std::span<const RankCollectives> ranks) {
  const int64_t early_ns = others_ns - early.time.start_ns;
  if (!early.part->is_heard || early.part->is_on_device) return early_ns;
  const Window before{early.part->time.start_ns, early.part->time.start_ns + early_ns};
  const std::optional<Interval> wait = wait_at(ranks[early.rank], before.end_ns);
  return wait ? before.clip(*wait).length_ns() : 0;
}

TransferTimes transfer_times(std::span<const RankCollectives> ranks) {
  TransferTimes times;
  for (const RankCollectives& rank : ranks) {
    if (!rank.transfers.empty()) times.emplace(rank.rank, rank.transfers);
  }
  return times;
}

void measure_thinned(LateStep& step, const std::shared_ptr<const std::vector<const StepSplit*>>& of_job) {
  const StepSplit& own = *step.step;
  // How much more the typical peer has than this rank.
  const auto excess_ns = [&](const std::vector<const StepSplit*>& peers, auto measure) {
    std::vector<int64_t> values_ns;
    for (size_t at = 0; at < peers.size(); at += peers.size() / (2 * kMostPeersAsked) + 1) {
      if (peers[at] != &own) values_ns.push_back(measure(*peers[at]));
    }
    return median(std::move(values_ns)) - measure(own);
  };
  const auto talk_ns = [](const StepSplit& of) { return of.parts_ns[index_of(Part::communication)]; };
  const auto work_ns = [&](const StepSplit& of) { return of.duration_ns - talk_ns(of); };
  const auto late_ns = [&](const std::vector<const StepSplit*>& peers) {
    return std::max<int64_t>(std::min(excess_ns(peers, talk_ns), -excess_ns(peers, work_ns)), 0);
  };
  // The collective in which its group meets the others may be thinned out. They then keep one pace.
  if (of_job->size() > step.peers->size() && late_ns(*of_job) > 2 * late_ns(*step.peers) &&
      std::abs(excess_ns(*of_job, std::mem_fn(&StepSplit::duration_ns))) < late_ns(*of_job) / 2)
    step.peers = of_job;
  step.late_ns = step.awaited_ns = late_ns(*step.peers);
  step.early_ns = own.duration_ns;
}

void measure_lateness(LateStep& step, std::vector<LateArrival> arrivals, const RankCollectives& rank,
                      const TransferTimes& transfers) {
  step.awaited_ns = awaited_ns(arrivals);
  step.late_ns = held_up_ns(std::move(arrivals));
  std::vector<int64_t> talks_ns;
  int64_t transfer_ns = 0;
  for (const StepSplit* peer : *step.peers) {
    if (peer == step.step) continue;
    talks_ns.push_back(peer->parts_ns[index_of(Part::communication)]);
    if (const auto own = transfers.find(peer->rank); own != transfers.end())
      transfer_ns =
          std::max(transfer_ns, own->second.within_ns({peer->start_ns, peer->start_ns + peer->duration_ns}));
    if (talks_ns.size() == kMostPeersAsked) break;
  }
  // What the typical other rank computed meanwhile is no wait.
  const int64_t talk_ns = median(std::move(talks_ns));
  if (rank.waits.empty() && !rank.has_light_steps) step.late_ns = std::min(step.late_ns, talk_ns);
  // Sends and receives are not matched. Ranks that wait in them for a slower one have that much more
  // communication than it has, and may all come to a collective together.
  const int64_t excess_ns = talk_ns - step.step->parts_ns[index_of(Part::communication)];
  // DDP's waits are not recorded, so a collective that is pending through its backward pass may seem awaited.
  // The others then have far less extra communication than that. Where the two agree, arrivals are more
  // exact.
  if (rank.has_ddp && !rank.has_light_steps && excess_ns > 0 && step.late_ns > excess_ns + excess_ns / 8)
    step.late_ns = excess_ns;
  step.late_ns = std::max(step.late_ns, std::min(step.late_ns + transfer_ns, excess_ns));
  step.awaited_ns = std::max(step.awaited_ns, step.late_ns);
}

}  // namespace opscope
