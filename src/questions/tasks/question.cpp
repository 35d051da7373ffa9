#include "questions/tasks/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/tasks/tasks_report.hpp"

namespace opscope {
namespace {

GroupBy tasks_grouping(std::string_view by) {
  return by == "shape" ? GroupBy::shape : by == "geometry" ? GroupBy::geometry : GroupBy::name;
}

}  // namespace

void TasksQuestion::declare(Parameters& parameters) {
  parameters.choice("by", {"name", "shape", "geometry"}, by,
                    "What makes a row; geometry is the grid, block and registers");
  parameters.flag("counters", counters, "List the tasks' hardware counters under the table");
}

TasksQuestion::Facts TasksQuestion::gather(const Trace& trace) const {
  return merged(trace, [&](const Tables& tables) { return analyse_tasks(tables, tasks_grouping(by)); });
}

TasksQuestion::Facts TasksQuestion::merge(std::vector<Facts> all) { return merge_each(std::move(all)); }

Answer TasksQuestion::conclude(Facts facts, const Subject& subject) const {
  const auto write = [*this](const TasksResult& tasks, const Quality& quality, const Output& output) {
    return report_tasks(tasks, tasks_grouping(by), counters, quality, output);
  };
  return with_sampling(answer_of(std::move(facts), subject, write), subject);
}

}  // namespace opscope
