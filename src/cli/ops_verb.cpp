#include <unistd.h>

#include <memory>

#include "analysis/per_rank.hpp"
#include "cli/reading.hpp"
#include "report/ops_report.hpp"

namespace opscope {
namespace {

struct OpsArguments : Reading {
  std::string by = "name";
  std::string sort = "self";
};

int show(const OpsArguments& arguments) {
  const Trace trace = arguments.load();
  const GroupBy by = parse_group_by(arguments.by);
  const OpsResult ops =
      merged(per_rank(trace, [&](const Tables& tables) { return analyse_ops(tables, by); }));
  const std::string key = arguments.sort == "count" ? "count" : arguments.sort + "_ns";
  arguments.print(STDOUT_FILENO, report_ops(ops, by, key, trace.quality, arguments.output(STDOUT_FILENO)),
                  trace.quality);
  return 0;
}

Action declare_ops(Flags& flags) {
  const auto arguments = std::make_shared<OpsArguments>();
  flags.choice("--by", {"name", "shape", "kind"}, arguments->by, "What makes a row");
  flags.choice("--sort", {"self", "total", "device", "count"}, arguments->sort, "What comes first");
  arguments->declare(flags);
  return [arguments] { return show(*arguments); };
}

}  // namespace

Verb ops_verb() {
  return {"ops", "List operators and other scopes with their host and device time",
          "  opscope ops my-trace\n"
          "  opscope ops my-trace --by shape --sort device --steps 10:20",
          declare_ops};
}

}  // namespace opscope
