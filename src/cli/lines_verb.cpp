#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct LinesArguments : Reading {
  std::string by = "line";
  std::string sort = "self";
  std::string threads = "working";
  bool own = false;
};

Action declare_lines(Flags& flags) {
  const auto arguments = std::make_shared<LinesArguments>();
  flags.choice("--by", {"line", "function"}, arguments->by, "What makes a row");
  flags.choice("--sort", {"self", "total", "waiting", "device"}, arguments->sort, "What comes first");
  flags.flag("--own", arguments->own, "Only your own code, with the time of the libraries that it calls");
  flags.choice("--threads", {"working", "steps", "all"}, arguments->threads,
               "All but idle threads of libraries; those that run the steps; or all");
  arguments->declare(flags);
  return [arguments] {
    return arguments->answer({.of = Question::Of::lines,
                              .by = arguments->by,
                              .sort = arguments->sort,
                              .threads = threads_named(arguments->threads),
                              .only_own = arguments->own});
  };
}

}  // namespace

Verb lines_verb() {
  return {"lines", "List the lines or functions of Python that the time went to",
          "  opscope lines my-trace --own\n"
          "  opscope lines my-trace --by function --sort total --steps 40:41",
          declare_lines};
}

}  // namespace opscope
