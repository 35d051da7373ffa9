#include "analysis/summary.hpp"

#include <algorithm>

#include "analysis/pieces.hpp"
#include "analysis/predict/gains.hpp"

namespace opscope {
namespace {

// Requests overlap, so their share of time is taken of the run's, to stand beside the other costs.
void add_slow_requests(Summary& summary) {
  const std::optional<SlowRequests> slow = find_slow_requests(summary.requests);
  if (!slow) return;
  summary.findings.push_back(
      {.evidence = *slow,
       .cost_ns = static_cast<int64_t>(slow->share * static_cast<double>(slow->span_ns)),
       .whole_ns = slow->span_ns,
       .rank = slow->slowest.rank});
}

// A fault that lies in a few steps of a long run may be missing from its even sample, or stand out in it.
void add_rare_faults(const SummaryFacts& facts, const LookAtSteps& look, std::vector<Finding>& findings) {
  if (facts.slowest.ranks.empty()) return;
  // Those with a period are frequent enough for the sample, and may be too mild to be among the slowest.
  if (facts.has_all_slow)
    std::erase_if(findings,
                  [](const Finding& known) { return known.id() == "slow-step" && !known.every_steps; });
  for (Finding& rare : find_faults(facts.slowest.ranks, facts.slowest.symptoms, look)) {
    if (rare.id() != "slow-step" && rare.id() != "recompilation" && rare.id() != "input-bound") continue;
    rare.among = facts.has_all_slow ? Finding::Among::all : Finding::Among::slowest;
    const auto known = std::ranges::find(findings, rare.id(), &Finding::id);
    if (known == findings.end()) {
      findings.push_back(std::move(rare));
    } else if (rare.cost_ns > known->run_cost_ns() / (facts.has_all_slow ? 2 : 1)) {
      *known = std::move(rare);
    }
  }
}

}  // namespace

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
                  .ranks = std::move(facts.rank_summaries),
                  .findings = find_faults(facts.judged.ranks, facts.judged.symptoms, look.at_steps),
                  .steps = std::move(facts.steps),
                  .ops = std::move(facts.ops),
                  .tasks = std::move(facts.tasks),
                  .memory = std::move(facts.memory),
                  .ops_follow_warmup = facts.ops_follow_warmup,
                  .lines = std::move(facts.lines),
                  .requests = std::move(facts.requests)};
  summary.requests.settle();
  add_slow_requests(summary);
  add_gains(summary.findings, facts.judged.ranks, facts.judged.symptoms, std::move(facts.excerpts),
            look.take_excerpts);
  facts.judged = {};
  add_rare_faults(facts, look.at_steps, summary.findings);
  std::ranges::stable_sort(summary.findings, std::greater(), &Finding::run_cost_ns);
  if (quality.dropped() + quality.skipped() > 0 || (!quality.complete && !facts.was_cut_off))
    summary.findings.push_back({DataLoss{quality}});
  return summary;
}

Summary summarise(const Trace& trace, const AskAlso& ask_also) {
  return conclude(summary_facts(trace, ask_also), trace.quality, second_look_at(trace));
}

}  // namespace opscope
