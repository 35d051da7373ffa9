#include <unistd.h>

#include <memory>

#include "analysis/per_rank.hpp"
#include "cli/reading.hpp"
#include "report/steps_report.hpp"

namespace opscope {
namespace {

Action declare_steps(Flags& flags) {
  const auto reading = std::make_shared<Reading>();
  reading->declare(flags);
  return [reading] {
    const Trace trace = reading->load();
    const StepsResult steps = merged(per_rank(trace, analyse_steps));
    reading->print(STDOUT_FILENO, report_steps(steps, trace.quality, reading->output(STDOUT_FILENO)),
                   trace.quality);
    return 0;
  };
}

}  // namespace

Verb steps_verb() {
  return {"steps", "Split each step's time into its parts",
          "  opscope steps my-trace\n"
          "  opscope steps my-trace --rank 3 --steps 100: --format csv",
          declare_steps};
}

}  // namespace opscope
