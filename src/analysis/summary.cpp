#include "analysis/summary.hpp"

#include <algorithm>

#include "analysis/per_rank.hpp"
#include "analysis/step_bounds.hpp"

namespace opscope {
namespace {

struct RankAnswers {
  RankSummary summary;
  StepsResult steps;
  OpsResult ops;
  TasksResult tasks;
  bool ops_follow_warmup = false;
};

RankAnswers ask(const Tables& tables) {
  const std::optional<int64_t> since_ns = end_of_warmup_ns(tables);
  RankAnswers answers{.steps = analyse_steps(tables),
                      .ops = analyse_ops(tables, GroupBy::name, since_ns.value_or(INT64_MIN)),
                      .tasks = analyse_tasks(tables, GroupBy::name),
                      .ops_follow_warmup = since_ns.has_value()};
  answers.summary = {.rank = tables.rank.value_or(0),
                     .steps = answers.steps.rows.size(),
                     .labels = step_statistics(answers.steps.rows),
                     .devices = analyse_devices(tables)};
  return answers;
}

}  // namespace

Summary summarise(const Trace& trace) {
  Summary summary;
  for (RankAnswers& answers : per_rank(trace, ask)) {
    summary.ranks.push_back(std::move(answers.summary));
    summary.steps.merge(std::move(answers.steps));
    summary.ops.merge(std::move(answers.ops));
    summary.tasks.merge(std::move(answers.tasks));
    summary.ops_follow_warmup |= answers.ops_follow_warmup;
  }
  Interval extent{kTimeLimitNs, -kTimeLimitNs};
  for (const Tables& tables : trace.ranks) {
    if (summary.producer.empty()) summary.producer = tables.producer;
    if (tables.quality.events == 0) continue;
    extent = {std::min(extent.start_ns, tables.start_ns), std::max(extent.end_ns, tables.end_ns)};
  }
  if (extent.start_ns <= extent.end_ns) {
    summary.start_ns = extent.start_ns;
    summary.duration_ns = extent.end_ns - extent.start_ns;
  }
  if (const uint64_t lost = trace.quality.dropped() + trace.quality.skipped(); lost > 0) {
    summary.findings.push_back(
        {"data-loss", "Events were lost (" + std::to_string(lost) +
                          "), so counts and sums may be too low; quality gives the causes."});
  }
  return summary;
}

}  // namespace opscope
