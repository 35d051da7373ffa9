#include "report/answers.hpp"

#include "analysis/per_rank.hpp"
#include "report/kinds_report.hpp"
#include "report/nodes_report.hpp"
#include "report/ops_report.hpp"
#include "report/steps_report.hpp"
#include "report/tasks_report.hpp"

namespace opscope {

std::string answer_ops(const Trace& trace, std::string_view by, std::string_view sort_key,
                       const Output& output) {
  if (by == "node")
    return report_nodes(merged(per_rank(trace, analyse_nodes)), sort_key, trace.quality, output);
  const GroupBy grouping = by == "shape" ? GroupBy::shape : GroupBy::name;
  const OpsResult ops =
      merged(per_rank(trace, [&](const Tables& tables) { return analyse_ops(tables, grouping); }));
  if (sort_key.empty()) sort_key = "self_ns";
  return by == "kind" ? report_kinds(ops, sort_key, trace.quality, output)
                      : report_ops(ops, grouping, sort_key, trace.quality, output);
}

std::string answer_tasks(const Trace& trace, GroupBy by, bool with_counters, const Output& output) {
  const TasksResult tasks =
      merged(per_rank(trace, [&](const Tables& tables) { return analyse_tasks(tables, by); }));
  return report_tasks(tasks, by, with_counters, trace.quality, output);
}

std::string answer_steps(const Trace& trace, const Output& output) {
  return report_steps(merged(per_rank(trace, analyse_steps)), trace.quality, output);
}

std::string answer_stages(const Trace& trace, std::string_view which, StageDetail detail, Resets resets,
                          const Output& output) {
  const StagesResult stages =
      merged(per_rank(trace, [&](const Tables& tables) { return analyse_stages(tables, resets); }));
  return report_stages(stages, which, detail, trace.quality, output);
}

}  // namespace opscope
