#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct OpsArguments : Reading {
  std::string by = "name";
  std::string sort;
};

Action declare_ops(Flags& flags) {
  const auto arguments = std::make_shared<OpsArguments>();
  flags.choice("--by", {"name", "shape", "module", "kind", "node"}, arguments->by, "What makes a row");
  flags.choice("--sort", {"self", "total", "device", "self-device", "count"}, arguments->sort,
               "What comes first (default: self; for nodes, device; for layers, the first called)");
  arguments->declare(flags);
  return [arguments] { return arguments->answer({Question::Of::ops, arguments->by, arguments->sort}); };
}

}  // namespace

Verb ops_verb() {
  return {"ops", "List operators and other scopes with their host and device time",
          "  opscope ops my-trace\n"
          "  opscope ops my-trace --by module\n"
          "  opscope ops my-trace --by shape --sort device --steps 10:20",
          declare_ops};
}

}  // namespace opscope
