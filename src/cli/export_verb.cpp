#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "base/error.hpp"
#include "base/whole_file.hpp"
#include "cli/reading.hpp"
#include "export/exports.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

struct ExportArguments : Reading {
  ExportRequest request;
};

int write_export(const ExportArguments& arguments) {
  const ExportRequest& request = arguments.request;
  if (request.format.empty()) throw Error("give the format with --to; see `opscope export --help`");
  if (request.path.empty()) throw Error("say where to write with -o; - is standard output");
  if (request.table != ExportRequest().table && request.format != "csv")
    throw Error("--table goes with --to csv");
  if (request.weight != ExportRequest().weight && request.format != "folded")
    throw Error("--weight goes with --to folded");
  if (is_standard_output(request.path) && (request.format == "perfetto" || request.format == "pprof") &&
      isatty(STDOUT_FILENO) != 0)
    throw Error("that format is not for a terminal; give -o a file, or pipe it");
  check_not_input(request.path, arguments.paths);
  const Trace trace = arguments.load();
  const Exported exported = export_trace(trace, request);
  arguments.print(STDOUT_FILENO,
                  is_standard_output(request.path)
                      ? ""
                      : fmt::format("{}: {}, {}\n", printable(request.path),
                                    format_counted(exported.count, exported.noun),
                                    format_bytes(static_cast<double>(exported.bytes))),
                  trace.quality);
  return 0;
}

Action declare_export(Flags& flags) {
  const auto arguments = std::make_shared<ExportArguments>();
  ExportRequest& request = arguments->request;
  flags.choice("--to", {"perfetto", "chrome", "csv", "folded", "pprof", "speedscope", "data"}, request.format,
               "For ui.perfetto.dev; Chrome JSON; rows; scopes for a flame graph; Python's stacks; back "
               "ends' tagged bytes");
  flags.text(
      "-o,--output", "PATH", request.path,
      "A file, compressed if it ends in .gz; - for standard output; for data, or for chrome by rank, DIR/");
  flags.choice("--table", {"events", "scopes", "tasks", "steps", "counters", "samples", "usage"},
               request.table, "For csv; events are scopes and tasks");
  flags.choice("--weight", {"host", "device"}, request.weight, "For folded: whose time the stacks have");
  arguments->declare_selection(flags);
  return [arguments] { return write_export(*arguments); };
}

}  // namespace

Verb export_verb() {
  return {"export", "Write a trace for Perfetto, Chrome, pprof, speedscope or a spreadsheet",
          "  opscope export my-trace --to perfetto -o run.pftrace --steps 100:110\n"
          "  opscope export my-trace --to chrome -o for-hta/\n"
          "  opscope export my-trace --to folded -o - | flamegraph.pl > flame.svg",
          declare_export};
}

}  // namespace opscope
