#include "analysis/ranks/collective_time.hpp"

#include <map>
#include <optional>
#include <set>

#include "analysis/median.hpp"
#include "analysis/ranks/clock_alignment.hpp"
#include "analysis/ranks/collective_order.hpp"

namespace opscope {
namespace {

using TimedMember = MatchedCollectives::Member;
using PartList = std::vector<const RankCollectives::Part*>;

int64_t distance_ns(int64_t a_ns, int64_t b_ns) {
  return std::abs(std::clamp(a_ns - b_ns, -kTimeLimitNs / 4, kTimeLimitNs / 4));
}

// Two ranks' series side by side: place `at` of `own` beside place `at + shift` of `other`.
struct Pairing {
  uint32_t other_rank;
  const PartList *own, *other;
  int64_t shift = 0;
  bool is_unique = false;  // no other shift comes near
  double roughness_ns = 0;

  int64_t first() const { return std::max<int64_t>(-shift, 0); }
  int64_t end() const { return std::min(std::ssize(*own), std::ssize(*other) - shift); }
  const RankCollectives::Part* own_at(int64_t at) const { return (*own)[static_cast<size_t>(at)]; }
  const RankCollectives::Part* other_at(int64_t at) const {
    return (*other)[static_cast<size_t>(at + shift)];
  }

  // How much the times from one end to the next differ between the two, on average. No clock's offset or
  // drift changes that. It gives up beyond `most_ns`.
  double measure(double most_ns) const {
    constexpr int64_t kSamples = 64;
    const int64_t count = std::min(end() - first() - 1, kSamples);
    const int64_t stride = (end() - first() - 1) / count;
    double mean_ns = 0;
    for (int64_t sample = 0; sample < count && mean_ns <= most_ns; ++sample) {
      const int64_t at = first() + sample * stride;
      const int64_t own_ns = distance_ns(own_at(at + 1)->time.end_ns, own_at(at)->time.end_ns);
      const int64_t other_ns = distance_ns(other_at(at + 1)->time.end_ns, other_at(at)->time.end_ns);
      mean_ns += static_cast<double>(std::min(distance_ns(own_ns, other_ns), kEndToleranceNs)) /
                 static_cast<double>(count);
    }
    return mean_ns;
  }

  bool clocks_agree() const {
    const int64_t middle = (first() + end()) / 2;
    return distance_ns(own_at(middle)->time.end_ns, other_at(middle)->time.end_ns) <= kEndToleranceNs;
  }
  bool steps_agree() const {
    for (int64_t at = first(); at < end(); ++at) {
      if (own_at(at)->step == kUnknown || own_at(at)->step != other_at(at)->step) return false;
    }
    return true;
  }
};

// No two steps take quite the same time, so as a rule just one shift fits. Where several do, the ranks' own
// clocks decide, or else the numbers of their steps.
std::optional<Pairing> pair_series(Pairing pairing) {
  constexpr int64_t kLeastShared = 6, kMostShift = 4096;
  constexpr double kMostRoughnessNs = kEndToleranceNs / 4.0;
  const int64_t own_count = std::ssize(*pairing.own), other_count = std::ssize(*pairing.other);
  const int64_t shared = std::max(kLeastShared, std::min(own_count, other_count) / 2);
  if (std::min(own_count, other_count) < shared) return std::nullopt;
  std::vector<Pairing> fits;
  double best_ns = kMostRoughnessNs;
  const int64_t most = std::abs(own_count - other_count) + kMostShift;
  for (pairing.shift = std::max(shared - own_count, -most);
       pairing.shift <= std::min(other_count - shared, most); ++pairing.shift) {
    pairing.roughness_ns = pairing.measure(2 * best_ns);
    if (pairing.roughness_ns > 2 * best_ns) continue;
    best_ns = std::min(best_ns, pairing.roughness_ns);
    fits.push_back(pairing);
  }
  std::erase_if(
      fits, [&](const Pairing& fit) { return fit.roughness_ns > std::min(2 * best_ns, kMostRoughnessNs); });
  if (fits.size() == 1) {
    fits[0].is_unique = true;
    return fits[0];
  }
  for (const auto agrees : {&Pairing::clocks_agree, &Pairing::steps_agree}) {
    const auto found = std::ranges::find_if(fits, agrees);
    if (found != fits.end()) return *found;
  }
  return std::nullopt;
}

// Adds pairs of collectives by which each host's clock can be aligned with an earlier host's.
void add_clock_samples(std::span<const RankCollectives> ranks, const UnnumberedSeries& all,
                       MatchedCollectives& matched) {
  constexpr uint32_t kNearRanks = 8;
  std::set<std::string_view> hosts;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    if (!hosts.insert(ranks[rank].host).second && !ranks[rank].host.empty()) continue;
    std::optional<Pairing> best;
    const auto merit = [](const Pairing& of) {
      return std::tuple(of.clocks_agree(), of.is_unique, -of.roughness_ns);
    };
    for (const auto& [key, by_rank] : all) {
      const auto own = by_rank.find(rank);
      if (own == by_rank.end() || !may_end_together(key.second, own->second.front()->is_on_device)) continue;
      for (auto other = by_rank.begin(); other != own; ++other) {
        if (other->first >= kNearRanks && other->first + kNearRanks < rank) continue;
        const std::optional<Pairing> found = pair_series({other->first, &own->second, &other->second});
        if (found && (!best || merit(*found) > merit(*best))) best = found;
        if (best && best->is_unique && best->roughness_ns < kEndToleranceNs / 100.0) break;
      }
    }
    if (!best) continue;
    for (int64_t at = best->first(); at < best->end(); ++at)
      matched.collectives.push_back({{best->other_rank, best->other_at(at)}, {rank, best->own_at(at)}});
  }
}

struct Ending {
  TimedMember member;
  int64_t gap_ns;  // to the nearest other end of its rank
};

// `members` has each rank's together, in order.
std::vector<Ending> endings_of(const std::vector<TimedMember>& members) {
  std::vector<Ending> endings;
  for (const TimedMember& member : members) {
    Ending ending{member, kTimeLimitNs};
    if (!endings.empty() && endings.back().member.rank == member.rank) {
      ending.gap_ns = distance_ns(member.time.end_ns, endings.back().member.time.end_ns);
      endings.back().gap_ns = std::min(endings.back().gap_ns, ending.gap_ns);
    }
    endings.push_back(ending);
  }
  std::ranges::stable_sort(endings, {}, [](const Ending& ending) { return ending.member.time.end_ns; });
  return endings;
}

// Whether `next`, which ends no earlier, can be part of the collective that `first` is the first to leave.
bool ends_with(const Ending& first, const Ending& next) {
  const Interval one = first.member.time, other = next.member.time;
  const int64_t near_ns = std::min(first.gap_ns, next.gap_ns) / 4;
  if (other.start_ns - one.end_ns > std::min(kEndToleranceNs, near_ns)) return false;
  const int64_t transfer_ns = std::min(one.length_ns(), other.length_ns());
  return !first.member.part->is_on_device ||
         other.end_ns - one.end_ns <= std::min(near_ns, std::max(kEndToleranceNs, transfer_ns / 20));
}

// Ends also meet by chance. So nothing is matched unless most do, of those that another rank could share.
std::vector<std::vector<TimedMember>> gather(const std::vector<TimedMember>& members) {
  const std::vector<Ending> endings = endings_of(members);
  std::vector<std::vector<TimedMember>> found;
  std::map<uint32_t, Interval> shared;  // by rank, from its first match to its last
  size_t gathered = 0;
  for (size_t first = 0; first < endings.size();) {
    std::vector<TimedMember> together;
    std::set<uint32_t> present;
    size_t next = first;
    while (next < endings.size() && ends_with(endings[first], endings[next]) &&
           present.insert(endings[next].member.rank).second)
      together.push_back(endings[next++].member);
    first = std::max(next, first + 1);
    if (together.size() < 2) continue;
    const int32_t size = together[0].part->group_size;
    if (size > 0 && std::ssize(together) > size) continue;
    for (const auto& [rank, part, time] : together)
      shared.try_emplace(rank, Interval{time.end_ns}).first->second.end_ns = time.end_ns;
    gathered += together.size();
    std::ranges::sort(together, {}, &TimedMember::rank);
    found.push_back(std::move(together));
  }
  const auto could_be = static_cast<size_t>(std::ranges::count_if(members, [&](const TimedMember& member) {
    const auto span = shared.find(member.rank);
    return span != shared.end() && member.time.end_ns >= span->second.start_ns &&
           member.time.end_ns <= span->second.end_ns;
  }));
  if (found.size() < 3 || 5 * gathered < 4 * could_be || 5 * gathered < members.size()) found.clear();
  return found;
}

}  // namespace

void match_by_time(std::span<const RankCollectives> ranks, bool has_proven_clocks,
                   MatchedCollectives& matched) {
  const size_t numbered = matched.collectives.size();
  const UnnumberedSeries all = unnumbered_series(ranks, matched);
  if (!has_proven_clocks) add_clock_samples(ranks, all, matched);
  const size_t trusted = matched.collectives.size();
  // Each series goes in as if it were one collective, to have its times aligned.
  for (const auto& [key, by_rank] : all) {
    std::vector<TimedMember>& members = matched.collectives.emplace_back();
    for (const auto& [rank, parts] : by_rank) {
      for (const RankCollectives::Part* part : parts) members.push_back({rank, part});
    }
  }
  align_clocks(ranks, trusted, matched);
  const auto first_series = matched.collectives.begin() + static_cast<ptrdiff_t>(trusted);
  const std::vector<std::vector<TimedMember>> aligned(std::make_move_iterator(first_series),
                                                      std::make_move_iterator(matched.collectives.end()));
  matched.collectives.resize(numbered);
  std::vector<int64_t> spreads_ns;
  for (const std::vector<TimedMember>& members : aligned) {
    matched.unmatched += count_selected(members);
    const RankCollectives::Part& part = *members[0].part;
    if (!may_end_together(ranks[members[0].rank].texts[part.name], part.is_on_device)) continue;
    for (std::vector<TimedMember>& together : gather(members)) {
      matched.unmatched -= count_selected(together);
      spreads_ns.push_back(spread_of_ends(together));
      matched.collectives.push_back(std::move(together));
    }
  }
  matched.end_spread_ns = median(std::move(spreads_ns));
}

}  // namespace opscope
