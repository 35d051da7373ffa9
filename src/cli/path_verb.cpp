#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct PathArguments : Reading {
  std::string by = "name";
};

Action declare_path(Flags& flags) {
  const auto arguments = std::make_shared<PathArguments>();
  flags.choice("--by", {"name", "operator", "function", "kind"}, arguments->by, "What makes a row");
  arguments->declare(flags);
  return [arguments] { return arguments->answer({.of = Question::Of::path, .by = arguments->by}); };
}

}  // namespace

Verb path_verb() {
  return {"path", "List what the steps really waited for: their critical path",
          "  opscope path my-trace\n"
          "  opscope path my-trace --by function --rank 3",
          declare_path};
}

}  // namespace opscope
