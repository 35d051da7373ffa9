#include "report/answers.hpp"

#include "analysis/pieces.hpp"
#include "report/kinds_report.hpp"
#include "report/layers_report.hpp"
#include "report/memory_report.hpp"
#include "report/nodes_report.hpp"
#include "report/ops_report.hpp"
#include "report/ranks_report.hpp"
#include "report/status_report.hpp"
#include "report/steps_report.hpp"
#include "report/tasks_report.hpp"

namespace opscope {

namespace {

std::string with_sampling(std::string answer, const Trace& trace, const Output& output) {
  return output.format == Format::table ? std::move(answer) + sampled_text(trace.quality, output.terminal)
                                        : answer;
}

std::string ops_by(const Trace& trace, std::string_view by, std::string_view sort_key, const Output& output) {
  if (by == "module") return report_layers(merged(trace, analyse_layers), sort_key, trace.quality, output);
  if (by == "node") return report_nodes(merged(trace, analyse_nodes), sort_key, trace.quality, output);
  const GroupBy grouping = grouping_named(by);
  const OpsResult ops = merged(trace, [&](const Tables& tables) {
    return analyse_ops(tables, grouping, INT64_MIN, Flops::estimated);
  });
  if (sort_key.empty()) sort_key = "self_ns";
  return by == "kind" ? report_kinds(ops, sort_key, trace.quality, output)
                      : report_ops(ops, grouping, sort_key, trace.quality, output);
}

}  // namespace

std::string answer_ops(const Trace& trace, std::string_view by, std::string_view sort_key,
                       const Output& output) {
  return with_sampling(ops_by(trace, by, sort_key, output), trace, output);
}

std::string answer_tasks(const Trace& trace, GroupBy by, bool with_counters, const Output& output) {
  const TasksResult tasks = merged(trace, [&](const Tables& tables) { return analyse_tasks(tables, by); });
  return with_sampling(report_tasks(tasks, by, with_counters, trace.quality, output), trace, output);
}

std::string answer_steps(const Trace& trace, const Output& output) {
  return report_steps(merged(trace, analyse_steps), trace.quality, output);
}

std::string answer_memory(const Trace& trace, const Output& output) {
  return report_memory(merged(whole_ranks_of(trace), analyse_memory).uses, extent_of(trace).start_ns,
                       trace.quality, output);
}

std::string answer_ranks(const Trace& trace, const Output& output) {
  return report_ranks(analyse_ranks(per_rank(trace, rank_facts)), trace.quality, output);
}

std::string answer_status(const Trace& trace, const Output& output) {
  return report_status(analyse_status(trace), trace.quality, output);
}

std::string answer_stages(const Trace& trace, std::string_view which, StageDetail detail, Resets resets,
                          const Output& output) {
  const StagesResult stages =
      merged(whole_ranks_of(trace), [&](const Tables& tables) { return analyse_stages(tables, resets); });
  return report_stages(stages, which, detail, trace.quality, output);
}

}  // namespace opscope
