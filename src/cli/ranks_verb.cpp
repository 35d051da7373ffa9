#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

Action declare_ranks(Flags& flags) {
  const auto reading = std::make_shared<Reading>();
  reading->declare(flags);
  return [reading] { return reading->answer({Question::Of::ranks}); };
}

}  // namespace

Verb ranks_verb() {
  return {"ranks", "Show who waits for whom in collectives, and name the straggler",
          "  opscope ranks my-trace\n"
          "  opscope ranks my-trace --steps 100:200 --format json",
          declare_ranks};
}

}  // namespace opscope
