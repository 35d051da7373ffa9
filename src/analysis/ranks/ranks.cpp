#include "analysis/ranks/ranks.hpp"

#include <set>

#include "analysis/median.hpp"
#include "analysis/ranks/group_names.hpp"
#include "analysis/ranks/lateness.hpp"
#include "analysis/ranks/shares.hpp"
#include "analysis/ranks/straggler.hpp"
#include "analysis/steps/detail.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "base/parallel.hpp"
#include "model/rank_list.hpp"

namespace opscope {
namespace {

// A rank lacks the collectives of its gaps, which would shift the order of all that follow. So every rank
// goes without those of the same steps.
void leave_out_unnumbered(RankCollectives& collectives, const std::vector<StepSplit>& rows,
                          const std::set<int64_t>& steps) {
  std::vector<Interval> times;
  for (size_t at = 0; at < rows.size(); ++at) {
    const StepSplit& step = rows[at];
    if (!steps.contains(step.index)) continue;
    const bool follows = at > 0 && steps.contains(rows[at - 1].index) && rows[at - 1].index + 1 == step.index;
    times.push_back({follows ? rows[at - 1].start_ns : step.start_ns, step.start_ns + step.duration_ns});
  }
  const Coverage hidden(std::move(times));
  std::erase_if(collectives.parts, [&](const RankCollectives::Part& part) {
    return part.sequence == kUnknown && hidden.within_ns({part.time.start_ns, part.time.start_ns + 1}) > 0;
  });
}

// Tells which of a rank's times are left out, and which usual step the others fall in.
class UsualSteps {
 public:
  UsualSteps(const std::vector<StepSplit>& rows, const std::set<int64_t>& detailed) {
    const auto is_slowed = [&](const StepSplit& step) { return detailed.contains(step.index); };
    const auto light = static_cast<size_t>(
        std::ranges::count_if(rows, [&](const StepSplit& step) { return !step.warmup && !is_slowed(step); }));
    const bool goes_by_light = light_steps_suffice(light, detailed.size());
    const auto is_odd = [&](const StepSplit& step) {
      return step.warmup || is_slowed(step) == goes_by_light;
    };
    const bool has_usual = !std::ranges::all_of(rows, is_odd);
    std::vector<Interval> odd;
    for (const StepSplit& step : rows) {
      if (has_usual && is_odd(step)) {
        // Start-up comes before the first step, or is part of it.
        odd.push_back({&step == rows.data() && step.warmup ? -kTimeLimitNs : step.start_ns,
                       step.start_ns + step.duration_ns});
      } else if (!step.bare) {
        steps_.push_back({{&step}});
      }
    }
    odd_ = Coverage(std::move(odd));
  }

  bool leaves_out(int64_t time_ns) const { return odd_.within_ns({time_ns, time_ns + 1}) > 0; }

  struct Usual {
    LateStep judged;
    std::vector<LateArrival> arrivals;
    int64_t latest_ns = INT64_MIN, earliest_ns = INT64_MAX;
    bool is_startup = false;
  };

  Usual* at(int64_t time_ns) {
    const auto after = std::ranges::upper_bound(steps_, time_ns, {},
                                                [](const Usual& step) { return step.judged.step->start_ns; });
    if (after == steps_.begin()) return nullptr;
    const StepSplit& step = *after[-1].judged.step;
    return time_ns - step.start_ns <= step.duration_ns ? &after[-1] : nullptr;
  }
  std::vector<Usual>& steps() { return steps_; }

 private:
  std::vector<Usual> steps_;
  Coverage odd_;
};

using Membership = std::vector<MatchedCollectives::Member>;

constexpr int64_t kLeastStartupNs = 20'000'000;  // a slow rank's first step may begin this late

// Profilers start seconds apart, and the first ranks then wait for one that is not slow.
bool waits_for_startup(const Membership& members, std::span<const RankFacts* const> facts) {
  int64_t all_begun_ns = -kTimeLimitNs, first_entry_ns = kTimeLimitNs;
  for (const auto& [rank, part, time] : members) {
    const int64_t since_first_ns =
        std::clamp<int64_t>(part->time.start_ns - facts[rank]->first_ns, 0, kTimeLimitNs);
    all_begun_ns = std::max(all_begun_ns, time.start_ns - since_first_ns);
    first_entry_ns = std::min(first_entry_ns, time.start_ns);
  }
  return all_begun_ns - kLeastStartupNs > first_entry_ns;
}

// The same for each rank's first collective, which the awaited rank may not have recorded.
std::vector<std::vector<Interval>> first_waits(const MatchedCollectives& matched,
                                               std::span<const RankCollectives> ranks,
                                               std::span<const RankFacts* const> facts,
                                               const std::vector<UsualSteps>& usual) {
  std::vector<std::vector<Interval>> waits(ranks.size());
  int64_t all_begun_ns = -kTimeLimitNs;
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    all_begun_ns = std::max(all_begun_ns, facts[rank]->first_ns - matched.offsets_ns[rank]);
  for (size_t rank = 0; rank < ranks.size() && !matched.collectives.empty(); ++rank) {
    if (ranks[rank].parts.empty()) continue;
    const RankCollectives::Part& first = ranks[rank].parts.front();
    const Interval time{first.time.start_ns - matched.offsets_ns[rank],
                        first.time.end_ns - matched.offsets_ns[rank]};
    if (first.is_selected && !usual[rank].leaves_out(first.time.start_ns) && time.end_ns <= all_begun_ns &&
        first.time.length_ns() > kLeastStartupNs)
      waits[rank].push_back(time);
  }
  return waits;
}

void note_lateness(const Membership& members, const std::vector<int64_t>& starts_ns, bool is_startup,
                   std::span<const RankCollectives> ranks, std::vector<UsualSteps>& usual) {
  const auto peers = std::make_shared<std::vector<const StepSplit*>>();
  std::vector<UsualSteps::Usual*> steps;
  for (const auto& [rank, part, time] : members) {
    steps.push_back(usual[rank].at(part->time.start_ns));
    if (steps.back() != nullptr) peers->push_back(steps.back()->judged.step);
  }
  if (peers->size() < 2) return;
  for (size_t at = 0; at < members.size(); ++at) {
    if (steps[at] == nullptr) continue;
    UsualSteps::Usual& step = *steps[at];
    const int64_t arrival_ns = members[at].time.start_ns;
    const Interval awaited{median_of_others(starts_ns, arrival_ns), arrival_ns};
    step.is_startup = step.is_startup || is_startup;
    if (awaited.length_ns() > 0) step.arrivals.push_back(late_arrival(members, at, awaited.start_ns, ranks));
    if (awaited.length_ns() < 0)
      accumulate(step.judged.early_ns, waited_ns(members[at], starts_ns.back(), ranks));
    if (awaited.length_ns() < step.earliest_ns)
      std::tie(step.earliest_ns, step.judged.awaited_peers) = std::pair(awaited.length_ns(), peers);
    if (awaited.length_ns() <= step.latest_ns) continue;
    step.latest_ns = awaited.length_ns();
    step.judged.peers = peers;
  }
}

Halvings most_halvings(std::span<const RankFacts> all) {
  Halvings most;
  for (const RankFacts& rank : all) {
    for (const auto& [series, halvings] : rank.collectives.halvings)
      most[series] = std::max(most[series], halvings);
  }
  return most;
}

using StepsByIndex = std::map<int64_t, std::shared_ptr<std::vector<const StepSplit*>>>;

StepsByIndex steps_by_index(std::vector<UsualSteps>& usual) {
  StepsByIndex all;
  for (UsualSteps& of_rank : usual) {
    for (const UsualSteps::Usual& turn : of_rank.steps()) {
      auto& steps = all[turn.judged.step->index];
      if (!steps) steps = std::make_shared<std::vector<const StepSplit*>>();
      steps->push_back(turn.judged.step);
    }
  }
  return all;
}

void note_steps(RankCollectives& collectives, const std::vector<StepSplit>& turns) {
  for (RankCollectives::Part& part : collectives.parts) {
    if (part.sequence != kUnknown) continue;
    const auto after = std::ranges::upper_bound(turns, part.time.start_ns, {}, &StepSplit::start_ns);
    if (after != turns.begin()) part.step = after[-1].index;
  }
}

GroupNames group_names_of(std::span<const RankCollectives> ranks) {
  GroupNames names;
  for (const RankCollectives& rank : ranks) {
    std::set<uint32_t> groups;
    for (const RankCollectives::Part& part : rank.parts) groups.insert(part.group);
    for (const uint32_t group : groups) names.add(rank.texts[group]);
  }
  return names;
}

void split_waits(const MatchedCollectives& matched, std::span<const RankCollectives> ranks,
                 std::span<const RankFacts* const> facts, std::vector<UsualSteps>& usual,
                 RanksResult& result) {
  std::vector<std::vector<Interval>> wholes(ranks.size()), transfers(ranks.size());
  std::vector<std::vector<Interval>> startups = first_waits(matched, ranks, facts, usual);
  const GroupNames names = group_names_of(ranks);
  for (const auto& members : matched.collectives) {
    const auto is_left_out = [&](const auto& member) {
      return !member.part->is_selected || usual[member.rank].leaves_out(member.part->time.start_ns);
    };
    if (std::ranges::any_of(members, is_left_out)) continue;
    ++result.matched;
    result.matched_by_order += members[0].part->sequence == kUnknown ? 1 : 0;
    std::vector<int64_t> starts_ns;
    starts_ns.reserve(members.size());
    for (const auto& member : members) starts_ns.push_back(member.time.start_ns);
    std::ranges::sort(starts_ns);
    const std::vector<std::string>& texts = ranks[members[0].rank].texts;
    RanksResult::Group& group =
        result.groups[{names.shown(texts[members[0].part->group]), texts[members[0].part->name]}];
    ++group.count;
    group.stands_for = int64_t{1} << ranks[members[0].rank].halvings_of(texts[members[0].part->series()]);
    result.stands_for = std::max(result.stands_for, group.stands_for);
    const bool is_startup = waits_for_startup(members, facts);
    note_lateness(members, starts_ns, is_startup, ranks, usual);
    for (const auto& [rank, part, time] : members) {
      const int64_t all_in_ns = std::clamp(starts_ns.back(), time.start_ns, time.end_ns);
      wholes[rank].push_back(time);
      transfers[rank].push_back({all_in_ns, time.end_ns});
      accumulate(group.wait_ns, all_in_ns - time.start_ns);
      accumulate(group.transfer_ns, time.end_ns - all_in_ns);
      accumulate(group.bytes, std::max<int64_t>(part->bytes, 0));
      ++result.rows[rank].collectives;
      result.rows[rank].last_arrivals += time.start_ns > starts_ns.end()[-2] ? 1 : 0;
      if (is_startup) startups[rank].push_back({time.start_ns, all_in_ns});
    }
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    result.rows[rank].startup_ns = Coverage(std::move(startups[rank])).total_ns();
    result.rows[rank].transfer_ns = Coverage(std::move(transfers[rank])).total_ns();
    result.rows[rank].wait_ns = Coverage(std::move(wholes[rank])).total_ns() - result.rows[rank].transfer_ns;
  }
}

void name_odd_ranks(std::span<const RankFacts> ranks, RanksResult& result) {
  std::vector<int32_t> present;
  int32_t world_size = 0;
  for (const RankFacts& rank : ranks) {
    present.push_back(rank.collectives.rank);
    world_size = std::max(world_size, rank.world_size);
    result.sampled_steps += rank.sampled_from > 0 ? rank.steps.rows.size() : 0;
    result.sampled_from += rank.sampled_from;
    if (rank.is_duplicate) result.duplicate.push_back(present.back());
    if (rank.ended_early) result.ended_early.push_back(present.back());
  }
  result.missing = missing_ranks(present, world_size);
}

RanksResult::NoStraggler reason_for_none(const MatchedCollectives& matched,
                                         std::span<const std::vector<LateStep>> judged,
                                         const RanksResult& result) {
  using Why = RanksResult::NoStraggler;
  if (result.rows.size() < 2) return Why::one_rank;
  if (matched.order_was_refused && matched.collectives.empty()) return Why::order_refused;
  if (result.matched == 0) return Why::no_collectives;
  const bool has_steps = std::ranges::any_of(result.rows, [](const auto& row) { return row.steps > 0; });
  const auto with_enough = std::ranges::count_if(judged, [](const auto& steps) { return steps.size() >= 2; });
  const auto has_several = [](const auto& row) { return row.steps > 2; };
  if (std::ranges::all_of(result.rows, has_several) &&
      std::ranges::all_of(judged, std::mem_fn(&std::vector<LateStep>::empty)))
    return Why::no_collectives;
  if ((!has_steps && matched.collectives.size() < kEnoughForManyShares) || with_enough < 2)
    return Why::too_few_steps;
  return result.missing.empty() && result.duplicate.empty() ? Why::even : Why::missing_ranks;
}

// Its collectives are long under way, and its steps have no wait for them. It may wait through a callback.
bool may_wait_unheard(const RanksResult::Row& row, const RankCollectives& own, int64_t stands_for) {
  const auto heard = static_cast<size_t>(std::ranges::count_if(own.parts, &RankCollectives::Part::is_heard));
  return 2 * heard > own.parts.size() && 2 * own.wait_count < row.steps &&
         row.wait_ns / static_cast<int64_t>(row.steps) > row.step_ns / 10 / stands_for;
}

std::vector<const RankFacts*> without_duplicates(std::span<const RankFacts> all) {
  std::vector<const RankFacts*> ranks;
  for (const RankFacts& rank : all) {
    if (!rank.is_duplicate) ranks.push_back(&rank);
  }
  return ranks;
}

}  // namespace

std::vector<RankCollectives> collectives_to_match(std::span<const RankFacts> all, SampledBy sampled_by) {
  std::set<int64_t> in_gaps;
  for (const RankFacts& rank : all) {
    for (const StepSplit& step : rank.steps.rows) {
      if (step.in_gap && !rank.is_duplicate) in_gaps.insert(step.index);
    }
  }
  const std::vector<const RankFacts*> ranks = without_duplicates(all);
  std::vector<RankCollectives> collectives(ranks.size());
  const Halvings halvings = most_halvings(all);
  const bool is_thinned =
      std::ranges::any_of(all, [](const RankFacts& rank) { return rank.collectives.is_thinned; });
  parallel_for(ranks.size(), [&](size_t at) {
    const std::vector<StepSplit>& steps = ranks[at]->steps.rows;
    RankCollectives& own = collectives[at] = ranks[at]->collectives;
    own.halvings = halvings;
    own.is_thinned = is_thinned;
    keep_thinned(own, sampled_by);
    note_steps(own, turns_of(steps));
    if (!in_gaps.empty()) leave_out_unnumbered(own, steps, in_gaps);
    mark_overtaken(own);
  });
  return collectives;
}

RanksResult analyse_ranks(std::span<const RankFacts> all) {
  RanksResult result;
  name_odd_ranks(all, result);
  const std::vector<const RankFacts*> ranks = without_duplicates(all);
  // A step that is slowed on one rank is slowed on all.
  std::set<int64_t> detailed;
  std::vector<std::vector<StepSplit>> turns(ranks.size());
  parallel_for(ranks.size(), [&](size_t at) { turns[at] = turns_of(ranks[at]->steps.rows); });
  for (const RankFacts* facts : ranks) {
    const RankFacts& rank = *facts;
    for (const StepSplit& step : rank.steps.rows) {
      if (step.detailed) detailed.insert(step.index);
    }
    result.rows.push_back({rank.collectives.rank, rank.collectives.host});
    result.has_many_clocks =
        result.has_many_clocks || (result.rows.size() > 1 && (rank.collectives.host.empty() ||
                                                              rank.collectives.host != result.rows[0].host));
  }
  std::vector<RankCollectives> collectives = collectives_to_match(all, SampledBy::order);
  MatchedCollectives matched = match_collectives(collectives);
  SampledBy sampled_by = SampledBy::order;
  if (!most_halvings(all).empty() && 2 * matched.unmatched > matched.collectives.size()) {
    std::vector<RankCollectives> by_time = collectives_to_match(all, SampledBy::time);
    if (MatchedCollectives other = match_collectives(by_time);
        other.collectives.size() > matched.collectives.size()) {
      matched = std::move(other);
      collectives = std::move(by_time);
      sampled_by = SampledBy::time;
    }
  }
  const bool has_steps = std::ranges::any_of(turns, [](const auto& of_rank) { return !of_rank.empty(); });
  if (!has_steps) turns = shares_of_collectives(matched, ranks.size(), sampled_by);
  std::vector<UsualSteps> usual;
  usual.reserve(ranks.size());
  for (const std::vector<StepSplit>& of_rank : turns) usual.emplace_back(of_rank, detailed);
  split_waits(matched, collectives, ranks, usual, result);

  const bool is_thinned = std::ranges::any_of(collectives, &RankCollectives::is_thinned);
  const StepsByIndex by_index = is_thinned ? steps_by_index(usual) : StepsByIndex();
  const TransferTimes transfers = transfer_times(collectives);
  std::vector<std::vector<LateStep>> steps(ranks.size());
  parallel_for(ranks.size(), [&](size_t rank) {
    std::vector<int64_t> durations_ns, late_ns;
    std::vector<LateStep>& judged = steps[rank];
    for (UsualSteps::Usual& turn : usual[rank].steps()) {
      const auto place = static_cast<size_t>(turn.judged.step - turns[rank].data());
      if (has_steps) durations_ns.push_back(ranks[rank]->steps.rows[place].duration_ns);
      if (!turn.judged.peers || turn.is_startup) continue;
      if (is_thinned) {
        measure_thinned(turn.judged, by_index.at(turn.judged.step->index));
      } else {
        measure_lateness(turn.judged, std::move(turn.arrivals), collectives[rank], transfers);
      }
      late_ns.push_back(turn.judged.late_ns);
      judged.push_back(std::move(turn.judged));
    }
    RanksResult::Row& row = result.rows[rank];
    row.steps = durations_ns.size();
    row.step_ns = median(std::move(durations_ns));
    row.late_ns = median(std::move(late_ns));
    row.clock_offset_ns = matched.offsets_ns[rank];
  });
  result.matched_by = matched.by;
  result.unmatched = matched.unmatched;
  result.order_was_refused = matched.order_was_refused;
  result.clock_error_ns = matched.clock_error_ns;
  result.end_spread_ns = matched.end_spread_ns;
  result.straggler = find_straggler(ranks, steps);
  result.why_none = reason_for_none(matched, steps, result);
  if (!result.straggler && result.why_none == RanksResult::NoStraggler::even && ranks.size() > 2)
    result.early = find_early_rank(ranks, std::move(steps));
  if (result.early) result.why_none = RanksResult::NoStraggler::most_are_late;
  for (size_t rank = 0; rank < ranks.size() && result.why_none == RanksResult::NoStraggler::even; ++rank) {
    if (may_wait_unheard(result.rows[rank], collectives[rank], result.stands_for))
      result.why_none = RanksResult::NoStraggler::no_waits;
  }
  return result;
}

}  // namespace opscope
