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
  return [arguments] {
    return arguments->answer(
        {.of = Question::Of::tasks, .by = arguments->by, .with_counters = arguments->counters});
  };
}

}  // namespace

Verb tasks_verb() {
  return {"tasks", "List the kernels, collectives and copies that ran on devices",
          "  opscope tasks trace.json.gz\n"
          "  opscope tasks kernel_details.csv --by shape --counters --top 5",
          declare_tasks};
}

}  // namespace opscope
