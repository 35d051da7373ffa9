#include <unistd.h>

#include <memory>

#include "analysis/per_rank.hpp"
#include "cli/reading.hpp"
#include "report/tasks_report.hpp"

namespace opscope {
namespace {

struct TasksArguments : Reading {
  std::string by = "name";
  bool counters = false;
};

int show(const TasksArguments& arguments) {
  const Trace trace = arguments.load();
  const GroupBy by = parse_group_by(arguments.by);
  const TasksResult tasks =
      merged(per_rank(trace, [&](const Tables& tables) { return analyse_tasks(tables, by); }));
  const Output output = arguments.output(STDOUT_FILENO);
  arguments.print(STDOUT_FILENO, report_tasks(tasks, by, arguments.counters, trace.quality, output),
                  trace.quality);
  return 0;
}

Action declare_tasks(Flags& flags) {
  const auto arguments = std::make_shared<TasksArguments>();
  flags.choice("--by", {"name", "shape"}, arguments->by, "What makes a row");
  flags.flag("--counters", arguments->counters, "List the tasks' hardware counters under the table");
  arguments->declare(flags);
  return [arguments] { return show(*arguments); };
}

}  // namespace

Verb tasks_verb() {
  return {"tasks", "List the kernels, collectives and copies that ran on devices",
          "  opscope tasks trace.json.gz\n"
          "  opscope tasks kernel_details.csv --by shape --counters --top 5",
          declare_tasks};
}

}  // namespace opscope
