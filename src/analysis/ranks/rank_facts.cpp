// Gathers what `ranks` needs of each rank.

#include <set>

#include "analysis/ranks/ranks.hpp"
#include "analysis/steps/step_sample.hpp"
#include "model/rank_steps.hpp"

namespace opscope {
namespace {

bool has_twins(const Tables& tables) {
  if (std::ranges::count(tables.processes, Process::Role::main, &Process::role) < 2) return false;
  std::set<ProcessId> working;
  for (const GroupProgress& group : tables.groups) working.insert(group.process);
  const std::shared_ptr<const StepCensus> census = census_of(tables);
  for (const auto& entry : census->threads) working.insert(tables.threads[entry.first].process);
  return std::ranges::any_of(working, [&](ProcessId one) {
    return std::ranges::any_of(working, [&](ProcessId other) {
      return one != other && tables.processes[one].first_ns < tables.processes[other].last_ns &&
             tables.processes[other].first_ns < tables.processes[one].last_ns;
    });
  });
}

}  // namespace

void RankFacts::merge(RankFacts later) {
  collectives.merge(std::move(later.collectives));
  // Nothing is judged by them.
  for (StepSplit& step : later.steps.rows) step.collectives = std::vector<StepCollective>();
  steps.merge(std::move(later.steps));
  world_size = later.world_size;
  ranks_read = later.ranks_read;
  thin(collectives, steps.rows.size(), ranks_read);
  is_duplicate = later.is_duplicate;
  ended_early = later.ended_early;
  first_ns = later.first_ns;
  for (const auto& [key, time_ns] : later.self_ns) accumulate(self_ns[key], time_ns);
}

RankFacts rank_facts(const Tables& tables, const Tables& rank) {
  return rank_facts_from(tables, rank, analyse_steps(tables),
                         analyse_ops(tables, GroupBy::name, end_of_warmup_ns(rank).value_or(INT64_MIN),
                                     Flops::left_out, LightTime::counted),
                         analyse_tasks(tables, GroupBy::name));
}

RankFacts rank_facts_from(const Tables& tables, const Tables& rank, StepsResult steps, const OpsResult& ops,
                          const TasksResult& tasks) {
  RankFacts facts{collectives_of(tables), std::move(steps), rank.world_size, has_twins(rank)};
  facts.first_ns = rank.start_ns;
  facts.ranks_read = rank.ranks_read;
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

void RankFacts::trim_sample(const Tables& rank) {
  collectives.rank = rank.rank.value_or(0);
  sampled_from = census_of(rank)->selected;
  std::erase_if(steps.rows, [](const StepSplit& step) { return step.is_rest || step.goes_on; });
  // Those with no number are matched by their order.
  std::vector<Interval> times;
  for (const StepSplit& turn : turns_of(steps.rows))
    times.push_back({turn.start_ns, turn.start_ns + turn.duration_ns});
  const Coverage kept(std::move(times));
  std::erase_if(collectives.parts, [&](const RankCollectives::Part& part) {
    return part.sequence == kUnknown && kept.within_ns({part.time.start_ns, part.time.start_ns + 1}) == 0;
  });
}

std::vector<RankFacts> judged_ranks(const Trace& trace) {
  std::vector<RankFacts> ranks = per_rank(trace, judged_pieces(trace), rank_facts);
  for (size_t place = 0; place < ranks.size(); ++place) {
    if (is_judged_by_sample(trace, trace.ranks[place])) ranks[place].trim_sample(trace.ranks[place]);
  }
  return ranks;
}

}  // namespace opscope
