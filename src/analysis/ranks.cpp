#include "analysis/ranks.hpp"

#include <set>

#include "analysis/group_names.hpp"
#include "analysis/median.hpp"
#include "analysis/step_bounds.hpp"
#include "analysis/straggler.hpp"
#include "model/rank_list.hpp"

namespace opscope {
namespace {

bool has_twins(const Tables& tables) {
  if (std::ranges::count(tables.processes, Process::Role::main, &Process::role) < 2) return false;
  std::set<ProcessId> working;
  for (const GroupProgress& group : tables.groups) working.insert(group.process);
  for (const StepRow& step : tables.steps) {
    if (step.thread != ThreadId::none) working.insert(tables.threads[step.thread].process);
  }
  return std::ranges::any_of(working, [&](ProcessId one) {
    return std::ranges::any_of(working, [&](ProcessId other) {
      return one != other && tables.processes[one].first_ns < tables.processes[other].last_ns &&
             tables.processes[other].first_ns < tables.processes[one].last_ns;
    });
  });
}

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
    const auto is_odd = [&](const StepSplit& step) { return step.warmup || detailed.contains(step.index); };
    const bool has_usual = !std::ranges::all_of(rows, is_odd);
    std::vector<Interval> odd;
    for (const StepSplit& step : rows) {
      if (has_usual && is_odd(step)) {
        // Start-up comes before the first step, or is part of it.
        odd.push_back({&step == rows.data() && step.warmup ? -kTimeLimitNs : step.start_ns,
                       step.start_ns + step.duration_ns});
      } else if (!step.bare) {
        steps.push_back({&step});
      }
    }
    odd_ = Coverage(std::move(odd));
  }

  bool leaves_out(int64_t time_ns) const { return odd_.within_ns({time_ns, time_ns + 1}) > 0; }

  void note_lateness(int64_t time_ns, int64_t late_ns) {
    const auto after =
        std::ranges::upper_bound(steps, time_ns, {}, [](const LateStep& at) { return at.step->start_ns; });
    if (after == steps.begin() || time_ns - after[-1].step->start_ns > after[-1].step->duration_ns) return;
    after[-1].late_ns = std::max(after[-1].late_ns, late_ns);
    after[-1].has_collective = true;
  }

  std::vector<LateStep> steps;

 private:
  Coverage odd_;
};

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
                 std::vector<UsualSteps>& usual, RanksResult& result) {
  std::vector<std::vector<Interval>> wholes(ranks.size()), transfers(ranks.size());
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
    for (const auto& [rank, part, time] : members) {
      const int64_t all_in_ns = std::clamp(starts_ns.back(), time.start_ns, time.end_ns);
      wholes[rank].push_back(time);
      transfers[rank].push_back({all_in_ns, time.end_ns});
      accumulate(group.wait_ns, all_in_ns - time.start_ns);
      accumulate(group.transfer_ns, time.end_ns - all_in_ns);
      accumulate(group.bytes, std::max<int64_t>(part->bytes, 0));
      ++result.rows[rank].collectives;
      result.rows[rank].last_arrivals += time.start_ns > starts_ns.end()[-2] ? 1 : 0;
      usual[rank].note_lateness(part->time.start_ns,
                                time.start_ns - median_of_others(starts_ns, time.start_ns));
    }
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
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
    if (rank.is_duplicate) result.duplicate.push_back(present.back());
    if (rank.ended_early) result.ended_early.push_back(present.back());
  }
  result.missing = missing_ranks(present, world_size);
}

RanksResult::NoStraggler reason_for_none(const MatchedCollectives& matched, const RanksResult& result) {
  using Why = RanksResult::NoStraggler;
  if (result.rows.size() < 2) return Why::one_rank;
  if (matched.order_was_refused && matched.collectives.empty()) return Why::order_refused;
  if (result.matched == 0) return Why::no_collectives;
  return std::ranges::count_if(result.rows, [](const auto& row) { return row.steps >= 2; }) < 2
             ? Why::too_few_steps
             : Why::even;
}

}  // namespace

std::vector<StepSplit> turns_of(std::span<const StepSplit> steps) {
  std::vector<StepSplit> turns;
  turns.reserve(steps.size());
  for (size_t at = 0; at < steps.size(); ++at) {
    StepSplit& turn = turns.emplace_back(steps[at]);
    turn.collectives = std::vector<StepCollective>();
    if (at == 0 || steps[at - 1].index + 1 != turn.index) continue;
    const int64_t gap_ns = turn.start_ns - (steps[at - 1].start_ns + steps[at - 1].duration_ns);
    if (gap_ns <= 0) continue;
    turn.start_ns -= gap_ns;
    turn.duration_ns += gap_ns;
    turn.parts_ns[index_of(Part::data)] += turn.input_before_ns;
    turn.parts_ns[index_of(Part::communication)] += turn.communication_before_ns;
    turn.parts_ns[index_of(Part::other)] += gap_ns - turn.input_before_ns - turn.communication_before_ns;
  }
  return turns;
}

void RankFacts::merge(RankFacts later) {
  collectives.merge(std::move(later.collectives));
  steps.merge(std::move(later.steps));
  world_size = later.world_size;
  is_duplicate = later.is_duplicate;
  ended_early = later.ended_early;
  for (const auto& [key, time_ns] : later.self_ns) accumulate(self_ns[key], time_ns);
}

RankFacts rank_facts(const Tables& tables, const Tables& rank) {
  return rank_facts_from(tables, rank, analyse_steps(tables),
                         analyse_ops(tables, GroupBy::name, end_of_warmup_ns(rank).value_or(INT64_MIN)),
                         analyse_tasks(tables, GroupBy::name));
}

RankFacts rank_facts_from(const Tables& tables, const Tables& rank, StepsResult steps, const OpsResult& ops,
                          const TasksResult& tasks) {
  RankFacts facts{collectives_of(tables), std::move(steps), rank.world_size, has_twins(rank)};
  facts.ended_early = std::ranges::any_of(rank.processes, [](const Process& process) {
    using State = Process::State;
    const bool was_cut_off = process.state == State::signalled || process.state == State::vanished ||
                             (process.state == State::exited && process.code != 0);
    return process.role == Process::Role::main && was_cut_off;
  });
  for (const auto& [key, totals] : ops.rows) {
    const Part part = part_of(std::get<ScopeKind>(key), facts.steps.has_device);
    // A wait for input is all input's, whatever runs inside it.
    accumulate(facts.self_ns[{part, std::get<0>(key)}],
               part == Part::data ? totals.total_ns : totals.self_ns);
  }
  for (const auto& [key, totals] : tasks.rows) {
    accumulate(facts.self_ns[{static_cast<Part>(std::get<TaskClass>(key)), std::get<0>(key)}],
               totals.total_ns);
  }
  return facts;
}

RanksResult analyse_ranks(std::span<const RankFacts> all) {
  RanksResult result;
  name_odd_ranks(all, result);
  std::vector<const RankFacts*> ranks;
  for (const RankFacts& rank : all) {
    if (!rank.is_duplicate) ranks.push_back(&rank);
  }
  // A step that is slowed on one rank is slowed on all.
  std::set<int64_t> detailed;
  std::vector<RankCollectives> collectives;
  std::vector<std::vector<StepSplit>> turns;
  std::set<int64_t> in_gaps;
  for (const RankFacts* facts : ranks) {
    const RankFacts& rank = *facts;
    turns.push_back(turns_of(rank.steps.rows));
    for (const StepSplit& step : rank.steps.rows) {
      if (step.detailed) detailed.insert(step.index);
      if (step.in_gap) in_gaps.insert(step.index);
    }
    result.rows.push_back({rank.collectives.rank, rank.collectives.host});
    result.has_many_clocks =
        result.has_many_clocks || (result.rows.size() > 1 && (rank.collectives.host.empty() ||
                                                              rank.collectives.host != result.rows[0].host));
    collectives.push_back(rank.collectives);
  }
  for (size_t rank = 0; rank < ranks.size() && !in_gaps.empty(); ++rank)
    leave_out_unnumbered(collectives[rank], ranks[rank]->steps.rows, in_gaps);
  std::vector<UsualSteps> usual;
  usual.reserve(ranks.size());
  for (const std::vector<StepSplit>& of_rank : turns) usual.emplace_back(of_rank, detailed);
  const MatchedCollectives matched = match_collectives(collectives);
  split_waits(matched, collectives, usual, result);

  std::vector<std::vector<LateStep>> steps;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    std::vector<int64_t> durations_ns, late_ns;
    std::vector<LateStep>& judged = steps.emplace_back();
    for (const LateStep& turn : usual[rank].steps) {
      durations_ns.push_back(
          ranks[rank]->steps.rows[static_cast<size_t>(turn.step - turns[rank].data())].duration_ns);
      if (!turn.has_collective) continue;
      late_ns.push_back(turn.late_ns);
      judged.push_back(turn);
    }
    RanksResult::Row& row = result.rows[rank];
    row.steps = durations_ns.size();
    row.step_ns = median(std::move(durations_ns));
    row.late_ns = median(std::move(late_ns));
    row.clock_offset_ns = matched.offsets_ns[rank];
  }
  result.matched_by = matched.by;
  result.unmatched = matched.unmatched;
  result.order_was_refused = matched.order_was_refused;
  result.clock_error_ns = matched.clock_error_ns;
  result.end_spread_ns = matched.end_spread_ns;
  result.straggler = find_straggler(ranks, steps);
  result.why_none = reason_for_none(matched, result);
  return result;
}

}  // namespace opscope
