#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct RooflineArguments : Reading {
  std::vector<std::string> peaks;
};

Action declare_roofline(Flags& flags) {
  const auto arguments = std::make_shared<RooflineArguments>();
  flags.repeated("--peak", "TYPE=RATE", arguments->peaks,
                 "What the hardware can do a second, as bfloat16=989T or memory=3.35T");
  arguments->declare(flags);
  return [arguments] {
    return arguments->answer({.of = Question::Of::roofline, .peaks = parse_peaks(arguments->peaks)});
  };
}

}  // namespace

Verb roofline_verb() {
  return {"roofline", "Hold operators against the hardware's limits, and give the MFU",
          "  opscope roofline my-trace\n"
          "  opscope roofline my-trace --peak bfloat16=165T,memory=1T",
          declare_roofline};
}

}  // namespace opscope
