#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

Action declare_steps(Flags& flags) {
  const auto reading = std::make_shared<Reading>();
  reading->declare(flags);
  return [reading] { return reading->answer({Question::Of::steps}); };
}

}  // namespace

Verb steps_verb() {
  return {"steps", "Split each step's time into its parts",
          "  opscope steps my-trace\n"
          "  opscope steps my-trace --rank 3 --steps 100: --format csv",
          declare_steps};
}

}  // namespace opscope
