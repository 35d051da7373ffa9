#include <memory>

#include "cli/reading.hpp"

namespace opscope {
namespace {

Action declare_summary(Flags& flags) {
  const auto reading = std::make_shared<Reading>(Reading{.top = kSummaryRows});
  reading->declare(flags);
  return [reading] { return reading->answer({Question::Of::summary}); };
}

}  // namespace

Verb summary_verb() {
  return {"summary", "Show where the time went, on one screen",
          "  opscope summary my-trace\n"
          "  opscope summary rank0.json.gz rank1.json.gz --format json\n"
          "  opscope summary server.json --step-scope 'execute_*'",
          declare_summary};
}

}  // namespace opscope
