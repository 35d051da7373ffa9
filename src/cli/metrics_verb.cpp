#include <fmt/format.h>

#include <memory>

#include "analysis/pieces.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/reading.hpp"
#include "export/export_file.hpp"
#include "export/exports.hpp"
#include "import/read_trace.hpp"
#include "views/metrics.hpp"

namespace opscope {
namespace {

struct MetricsArguments : Reading {
  std::string path = "-", last = "1min";
};

NumberRange last_of(const Trace& trace, int64_t length_ns) {
  return {std::max(extent_of(trace).length_ns(), length_ns) - length_ns, INT64_MAX};
}

int write_metrics(const MetricsArguments& arguments) {
  const std::optional<int64_t> last_ns = parse_duration_ns(arguments.last);
  if (!last_ns || *last_ns <= 0)
    throw Error(fmt::format("--last '{}': give a length of time, such as 30s or 5min", arguments.last));
  check_not_input(arguments.path, arguments.paths);
  ExportFile file(arguments.path);
  Progress progress;
  Trace trace = read_trace({arguments.paths.begin(), arguments.paths.end()}, progress, std::nullopt);
  Selection selection{.step_scope = arguments.step_scope};
  if (const NumberRange window = last_of(trace, *last_ns); window.first > 0) selection.time_ns = window;
  select(trace, selection);
  file.write(prometheus_metrics(summarise(trace), trace.quality, arguments.title()));
  file.commit();
  return 0;
}

Action declare_metrics(Flags& flags) {
  const auto arguments = std::make_shared<MetricsArguments>();
  flags.text("-o,--output", "FILE", arguments->path, "A file to replace whole, in place of standard output");
  flags.text("--last", "TIME", arguments->last, "The window, which ends with the trace (default: 1min)");
  flags.paths("TRACE", arguments->paths, "A trace directory, whose job may still be running");
  arguments->declare_step_scope(flags);
  return [arguments] { return write_metrics(*arguments); };
}

}  // namespace

Verb metrics_verb() {
  return {"metrics", "Give a job's latest figures to Prometheus",
          "  opscope metrics my-trace\n"
          "  opscope metrics my-trace --last 5min -o /var/lib/node_exporter/train.prom",
          declare_metrics};
}

}  // namespace opscope
