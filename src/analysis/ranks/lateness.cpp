#include "analysis/ranks/lateness.hpp"

#include <map>

#include "analysis/median.hpp"

namespace opscope {
namespace {

using NameAndGroup = std::pair<uint32_t, uint32_t>;

NameAndGroup name_and_group_of(const RankCollectives::Part& part) { return {part.name, part.group}; }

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
  constexpr size_t kMostAsked = 9;
  const int64_t arrival_ns = members[late].time.start_ns;
  std::vector<int64_t> blocked_ns;
  size_t asked = 0, overtaken = 0, with_waits = 0;
  for (size_t at = 0; at < members.size() && asked < kMostAsked; ++at) {
    const auto& [rank, part, time] = members[at];
    if (time.start_ns > others_ns || at == late) continue;
    const std::vector<Interval>& waits = ranks[rank].waits;
    const int64_t ahead_ns = part->time.start_ns - time.start_ns;
    const auto after = std::ranges::upper_bound(waits, arrival_ns + ahead_ns, {}, &Interval::start_ns);
    if (after != waits.begin() && after[-1].end_ns >= arrival_ns + ahead_ns && !part->is_on_device)
      blocked_ns.push_back(after[-1].start_ns - ahead_ns);
    ++asked;
    overtaken += part->is_overtaken ? 1 : 0;
    with_waits += !waits.empty() && !part->is_on_device ? 1 : 0;
  }
  const auto is_most = [&](size_t count) { return 2 * count > asked; };
  return {{others_ns, arrival_ns},
          members[late].part,
          is_most(blocked_ns.size()) ? std::optional(std::max(median(blocked_ns), others_ns)) : std::nullopt,
          is_most(overtaken),
          is_most(with_waits)};
}

int64_t awaited_ns(const std::vector<LateArrival>& arrivals) {
  std::vector<Interval> times;
  times.reserve(arrivals.size());
  for (const LateArrival& arrival : arrivals) times.push_back(arrival.time);
  return Coverage(std::move(times)).total_ns();
}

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
    const bool is_carried = !arrival.blocked_ns && !is_last && (arrival.is_overtaken || lasts);
    if (!is_carried)
      waits.push_back({arrival.blocked_ns.value_or(arrival.time.start_ns), arrival.time.end_ns});
    next->second = {late_ns, is_carried};
  }
  return Coverage(std::move(waits)).total_ns();
}

}  // namespace opscope
