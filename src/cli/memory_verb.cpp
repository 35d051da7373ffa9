#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

Action declare_memory(Flags& flags) {
  const auto reading = std::make_shared<Reading>(Reading{.top = kSummaryRows});
  reading->declare(flags);
  return [reading] { return reading->answer({Question::Of::memory}); };
}

}  // namespace

Verb memory_verb() {
  return {"memory", "Show the peak of allocated memory, who holds it, and what grows",
          "  opscope run --memory on -o my-trace -- python train.py\n"
          "  opscope memory my-trace",
          declare_memory};
}

}  // namespace opscope
