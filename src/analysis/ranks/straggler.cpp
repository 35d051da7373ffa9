#include "analysis/ranks/straggler.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

// The parts of a step, and then all of them but communication.
constexpr size_t kOwnWork = kPartCount;
using Measures = std::array<std::vector<int64_t>, kPartCount + 1>;
using PeerMeasures = std::map<const std::vector<const StepSplit*>*, Measures>;

int64_t measure(const StepSplit& step, size_t which) {
  return which == kOwnWork ? step.duration_ns - step.parts_ns[index_of(Part::communication)]
                           : step.parts_ns[which];
}

// For each set of peers, their values in ascending order.
PeerMeasures measures_of_peers(std::span<const std::vector<LateStep>> steps) {
  PeerMeasures all;
  for (const std::vector<LateStep>& of_rank : steps) {
    for (const LateStep& step : of_rank) {
      const auto [entry, added] = all.try_emplace(step.peers.get());
      for (size_t which = 0; added && which < entry->second.size(); ++which) {
        for (const StepSplit* peer : *step.peers) entry->second[which].push_back(measure(*peer, which));
        std::ranges::sort(entry->second[which]);
      }
    }
  }
  return all;
}

std::optional<RanksResult::Straggler> judge(const std::vector<LateStep>& steps, const PeerMeasures& all) {
  Measures excess_ns;
  std::vector<int64_t> late_ns, awaited_ns, durations_ns, usual_work_ns;
  for (const auto& [step, late, awaited, peers] : steps) {
    const Measures& measures = all.at(peers.get());
    usual_work_ns.push_back(median_of_others(measures[kOwnWork], measure(*step, kOwnWork)));
    late_ns.push_back(late);
    awaited_ns.push_back(awaited);
    durations_ns.push_back(step->duration_ns);
    for (size_t which = 0; which < measures.size(); ++which)
      excess_ns[which].push_back(measure(*step, which) -
                                 median_of_others(measures[which], measure(*step, which)));
  }
  // From few steps, only a plain case can be told from chance.
  const size_t count = late_ns.size();
  const int64_t one_in = count >= 8 ? 10 : 5;
  const int64_t least_ns =
      std::max({median(usual_work_ns) / one_in, median(durations_ns) / (2 * one_in), int64_t{1}});
  RanksResult::Straggler found{.late_ns = median(late_ns), .steps = count};
  for (size_t at = 0; at < count; ++at)
    found.late_steps += awaited_ns[at] > least_ns / 2 && excess_ns[kOwnWork][at] > least_ns / 2 ? 1 : 0;
  if (count < 2 || found.late_steps < (count >= 8 ? (4 * count + 4) / 5 : count) ||
      median(awaited_ns) < least_ns || median(excess_ns[kOwnWork]) < least_ns)
    return std::nullopt;
  for (size_t part = 0; part < kPartCount; ++part) {
    const int64_t typical_ns = median(excess_ns[part]);
    if (part == index_of(Part::communication) || typical_ns <= found.excess_ns) continue;
    found.part = static_cast<Part>(part);
    found.excess_ns = typical_ns;
  }
  // What the others did beside a pending collective may have counted as communication.
  if (found.late_ns < median(awaited_ns)) found.excess_ns = std::min(found.excess_ns, found.late_ns);
  return found;
}

std::string scope_behind(std::span<const RankFacts* const> ranks, const RankFacts& late,
                         const RanksResult::Straggler& straggler) {
  const auto each_step_ns = [&](const RankFacts& rank, const auto& key) {
    const auto found = rank.self_ns.find(key);
    const int64_t steps =
        straggler.has_steps ? std::ssize(rank.steps.rows) : static_cast<int64_t>(straggler.steps);
    return found != rank.self_ns.end() ? found->second / std::max<int64_t>(steps, 1) : 0;
  };
  std::pair<int64_t, std::string> most{straggler.excess_ns / 3, ""};
  for (const auto& [key, self_ns] : late.self_ns) {
    if (key.first != straggler.part || each_step_ns(late, key) <= most.first) continue;
    std::vector<int64_t> others_ns;
    for (const RankFacts* rank : ranks) {
      if (rank != &late) others_ns.push_back(each_step_ns(*rank, key));
    }
    most = std::max(most, {each_step_ns(late, key) - median(std::move(others_ns)), key.second});
  }
  return most.second;
}

// With no steps there are no parts, so the sums of the whole trace say where the time went.
Part busiest_part(std::span<const RankFacts* const> ranks, size_t late) {
  std::array<std::vector<int64_t>, kPartCount> sums_ns;
  for (const RankFacts* rank : ranks) {
    for (std::vector<int64_t>& of_part : sums_ns) of_part.push_back(0);
    for (const auto& [key, time_ns] : rank->self_ns) {
      // A host that waits for its device has done no work by that.
      if (key.first != Part::communication && key.first != Part::runtime)
        accumulate(sums_ns[index_of(key.first)].back(), time_ns);
    }
  }
  std::pair<int64_t, Part> most{0, Part::other};
  for (size_t part = 0; part < kPartCount; ++part)
    most = std::max(most, {sums_ns[part][late] - median(sums_ns[part]), static_cast<Part>(part)});
  return most.second;
}

}  // namespace

std::optional<RanksResult::Straggler> find_straggler(std::span<const RankFacts* const> ranks,
                                                     std::span<const std::vector<LateStep>> steps) {
  const PeerMeasures all = measures_of_peers(steps);
  std::optional<RanksResult::Straggler> worst;
  size_t place = 0;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const std::optional<RanksResult::Straggler> found = judge(steps[rank], all);
    if (!found || (worst && found->late_ns <= worst->late_ns)) continue;
    worst = found;
    place = rank;
  }
  if (!worst) return worst;
  worst->rank = ranks[place]->collectives.rank;
  worst->has_steps = !ranks[place]->steps.rows.empty();
  if (!worst->has_steps) worst->part = busiest_part(ranks, place);
  worst->scope = scope_behind(ranks, *ranks[place], *worst);
  return worst;
}

}  // namespace opscope
