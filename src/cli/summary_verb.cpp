#include <unistd.h>

#include <memory>

#include "cli/reading.hpp"
#include "report/summary_report.hpp"

namespace opscope {
namespace {

Action declare_summary(Flags& flags) {
  const auto reading = std::make_shared<Reading>(Reading{.top = kSummaryRows});
  reading->declare(flags);
  return [reading] {
    print_summary(*reading, STDOUT_FILENO);
    return 0;
  };
}

}  // namespace

size_t print_summary(const Reading& reading, int fd) {
  const Trace trace = reading.load();
  reading.print(fd, report_summary(summarise(trace), reading.title(), trace.quality, reading.output(fd)),
                trace.quality);
  return trace.ranks.size();
}

Verb summary_verb() {
  return {"summary", "Show where the time went, on one screen",
          "  opscope summary my-trace\n"
          "  opscope summary rank0.json.gz rank1.json.gz --format json\n"
          "  opscope summary server.json --step-scope 'execute_*'",
          declare_summary};
}

}  // namespace opscope
