#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct WhatifArguments : Reading {
  std::vector<std::string> scales, withouts;
};

Action declare_whatif(Flags& flags) {
  const auto arguments = std::make_shared<WhatifArguments>();
  flags.repeated("--scale", "GLOB=FACTOR", arguments->scales,
                 "Scopes, tasks or functions, or class:compute, take so many times as long");
  flags.repeated("--without", "WHAT", arguments->withouts, "input, launch, sync, communication or straggler");
  arguments->declare(flags);
  return [arguments] {
    return arguments->answer(
        {.of = Question::Of::whatif, .scenario = parse_scenario(arguments->scales, arguments->withouts)});
  };
}

}  // namespace

Verb whatif_verb() {
  return {"whatif", "Predict the step after a change",
          "  opscope whatif my-trace --without input\n"
          "  opscope whatif my-trace --scale '*attention*=0.5' --without sync",
          declare_whatif};
}

}  // namespace opscope
