#include "analysis/summary.hpp"

#include <algorithm>

#include "analysis/pieces.hpp"
#include "analysis/predict/gains.hpp"

namespace opscope {
namespace {

struct PieceFacts {
  OpsResult ops;
  TasksResult tasks;
  RankFacts rank;
  Symptoms symptoms;
  LinesResult lines;
  RequestsResult requests;
};

PieceFacts ask(const Tables& tables, const Tables& rank) {
  PieceFacts facts{analyse_ops(tables, GroupBy::name, end_of_warmup_ns(rank).value_or(INT64_MIN)),
                   analyse_tasks(tables, GroupBy::name)};
  const std::vector<Interval> bounds = step_bounds(tables);
  facts.rank =
      rank.quality.detail.is_partial()
          ? rank_facts(tables, rank)
          : rank_facts_from(tables, rank, analyse_steps_within(tables, bounds), facts.ops, facts.tasks);
  facts.symptoms = symptoms_of(tables, rank, bounds, facts.tasks);
  if (!tables.samples.empty()) facts.lines = analyse_lines(tables, rank);
  facts.requests = analyse_requests(tables, rank);
  return facts;
}

// Requests overlap, so their share of time is taken of the run's, to stand beside the other costs.
void add_slow_requests(Summary& summary) {
  const std::optional<SlowRequests> slow = find_slow_requests(summary.requests);
  if (!slow) return;
  summary.findings.push_back(
      {.evidence = *slow,
       .cost_ns = static_cast<int64_t>(slow->share * static_cast<double>(slow->span_ns)),
       .whole_ns = slow->span_ns,
       .rank = slow->slowest.rank});
  std::ranges::stable_sort(summary.findings, std::greater(), &Finding::cost_ns);
}

}  // namespace

SummaryFacts SummaryFacts::of_all(std::vector<SummaryFacts> others) {
  SummaryFacts all;
  std::map<int32_t, std::pair<SummaryFacts*, size_t>> by_rank;
  for (SummaryFacts& other : others) {
    if (all.producer.empty()) all.producer = other.producer;
    if (all.extent.end_ns == 0) all.extent = other.extent;
    if (other.extent.end_ns != 0)
      all.extent = {std::min(all.extent.start_ns, other.extent.start_ns),
                    std::max(all.extent.end_ns, other.extent.end_ns)};
    all.was_cut_off = all.was_cut_off || other.was_cut_off;
    all.ops_follow_warmup = all.ops_follow_warmup || other.ops_follow_warmup;
    all.ops.merge(std::move(other.ops));
    all.tasks.merge(std::move(other.tasks));
    all.lines.merge(std::move(other.lines));
    all.requests.merge(std::move(other.requests));
    for (size_t place = 0; place < other.ranks.size(); ++place)
      by_rank[other.ranks[place].collectives.rank] = {&other, place};
  }
  for (const auto& entry : by_rank) {
    const auto [other, place] = entry.second;
    all.ranks.push_back(std::move(other->ranks[place]));
    if (!other->symptoms.empty()) all.symptoms.push_back(std::move(other->symptoms[place]));
  }
  return all;
}

SummaryFacts summary_facts(const Trace& trace) {
  SummaryFacts all{.extent = extent_of(trace)};
  all.ranks.resize(trace.ranks.size());
  all.symptoms.resize(trace.ranks.size());
  fold_pieces(pieces_of(trace), ask, [&](const Piece& piece, PieceFacts facts) {
    all.ops.merge(std::move(facts.ops));
    all.tasks.merge(std::move(facts.tasks));
    all.lines.merge(std::move(facts.lines));
    all.requests.merge(std::move(facts.requests));
    all.ranks[piece.place].merge(std::move(facts.rank));
    all.symptoms[piece.place].merge(std::move(facts.symptoms));
  });
  for (Symptoms& symptoms : all.symptoms) symptoms.stacks.settle();
  for (const Tables& rank : trace.ranks) {
    if (all.producer.empty()) all.producer = rank.producer;
    all.ops_follow_warmup = all.ops_follow_warmup || end_of_warmup_ns(rank);
    for (const Process& process : rank.processes) {
      all.was_cut_off = all.was_cut_off || (process.state != Process::State::unknown &&
                                            process.state != Process::State::finished &&
                                            process.state != Process::State::silent);
    }
  }
  return all;
}

StepProfile look_at_steps(const Trace& trace, const StepSplit& slow, const StepSplit& typical) {
  const auto rank =
      std::ranges::find(trace.ranks, slow.rank, [](const Tables& tables) { return tables.rank.value_or(0); });
  const auto place = static_cast<size_t>(rank - trace.ranks.begin());
  const std::array steps{&slow, &typical};
  const auto time_of = [&](uint32_t set) {
    return Interval{steps[set]->host_start_ns, steps[set]->start_ns + steps[set]->duration_ns};
  };
  // What a scope does after the step's end has not made the step slow.
  const auto look = [&](const Tables& tables, uint32_t set) {
    return profile_steps(tables, {{{steps[set]->rank, steps[set]->host_start_ns}, set}},
                         {time_of(set).start_ns, time_of(set).end_ns + 1});
  };
  if (rank->stretches.size() <= 1) {
    return merged(pieces_of(trace, place, {-kTimeLimitNs, kTimeLimitNs}), [&](const Tables& tables) {
      StepProfile both = look(tables, 0);
      both.merge(look(tables, 1));
      return both;
    });
  }
  StepProfile profile;
  for (const uint32_t set : {0U, 1U})
    profile.merge(merged(pieces_of(trace, place, time_of(set)),
                         [&](const Tables& tables) { return look(tables, set); }));
  return profile;
}

SecondLook second_look_at(const Trace& trace) {
  return {[&trace](const StepSplit& slow, const StepSplit& typical) {
            return look_at_steps(trace, slow, typical);
          },
          [&trace](const std::vector<Scenario>& scenarios) {
            return excerpts_of(trace, scenarios, Explain::no);
          }};
}

Summary conclude(SummaryFacts facts, const Quality& quality, const SecondLook& look) {
  Summary summary{.producer = facts.producer,
                  .start_ns = facts.extent.start_ns,
                  .duration_ns = facts.extent.length_ns(),
                  .findings = find_faults(facts.ranks, facts.symptoms, look.at_steps),
                  .ops = std::move(facts.ops),
                  .tasks = std::move(facts.tasks),
                  .ops_follow_warmup = facts.ops_follow_warmup,
                  .lines = std::move(facts.lines),
                  .requests = std::move(facts.requests)};
  summary.requests.settle();
  add_slow_requests(summary);
  add_gains(summary.findings, facts.ranks, facts.symptoms, look.take_excerpts);
  if (quality.dropped() + quality.skipped() > 0 || (!quality.complete && !facts.was_cut_off))
    summary.findings.push_back({DataLoss{quality}});
  size_t steps = 0;
  for (const RankFacts& rank : facts.ranks) steps += rank.steps.rows.size();
  for (size_t place = 0; place < facts.ranks.size(); ++place) {
    RankFacts& rank = facts.ranks[place];
    summary.ranks.push_back({rank.collectives.rank, rank.steps.rows.size(), step_statistics(rank.steps.rows),
                             facts.symptoms[place].devices.uses(),
                             step_statistics(rank.steps.rows, WhichSteps::detailed),
                             rank.steps.splits_light_steps});
    summary.steps.merge(std::move(rank.steps));
    summary.steps.rows.reserve(steps);
    summary.memory.merge(std::move(facts.symptoms[place].memory));
  }
  return summary;
}

Summary summarise(const Trace& trace) {
  return conclude(summary_facts(trace), trace.quality, second_look_at(trace));
}

}  // namespace opscope
