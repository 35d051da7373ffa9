#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct TasksArguments : Reading {
  std::string by = "name";
  bool counters = false;
};

Action declare_tasks(Flags& flags) {
  const auto arguments = std::make_shared<TasksArguments>();
  flags.choice("--by", {"name", "shape", "geometry"}, arguments->by,
               "What makes a row; geometry is the grid, block and registers");
  flags.flag("--counters", arguments->counters, "List the tasks' hardware counters under the table");
  arguments->declare(flags);
  return arguments->answering([arguments](const Trace& trace, const Output& output) {
    return answer_tasks(trace, grouping_named(arguments->by), arguments->counters, output);
  });
}

}  // namespace

Verb tasks_verb() {
  return {"tasks", "List the kernels, collectives and copies that ran on devices",
          "  opscope tasks trace.json.gz\n"
          "  opscope tasks kernel_details.csv --by shape --counters --top 5",
          declare_tasks};
}

}  // namespace opscope
