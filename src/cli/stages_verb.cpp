#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct StagesArguments : Reading {
  std::string table = "all";
  bool each = false;
  bool ignore_resets = false;
};

Action declare_stages(Flags& flags) {
  const auto arguments = std::make_shared<StagesArguments>();
  flags.choice("--table", {"all", "points", "costs", "launches"}, arguments->table, "Which to show");
  flags.flag("--each", arguments->each, "A row for each measurement, not for each name");
  flags.flag("--ignore-resets", arguments->ignore_resets, "Also what came before the program's last reset");
  arguments->declare(flags);
  return [arguments] {
    return arguments->answer({.of = Question::Of::stages,
                              .by = arguments->table,
                              .detail = arguments->each ? StageDetail::each : StageDetail::grouped,
                              .resets = arguments->ignore_resets ? Resets::ignored : Resets::heeded});
  };
}

}  // namespace

Verb stages_verb() {
  return {"stages", "Show an eager runtime's time points, stage costs and operator launches",
          "  opscope stages my-trace\n"
          "  opscope stages my-trace --table launches --each --format csv",
          declare_stages};
}

}  // namespace opscope
