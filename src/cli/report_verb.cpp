#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "base/whole_file.hpp"
#include "cli/reading.hpp"
#include "export/exports.hpp"
#include "export/piece_output.hpp"
#include "report/units.hpp"
#include "views/page/page.hpp"

namespace opscope {
namespace {

struct ReportArguments : Reading {
  std::string path = "report.html";
};

int write_report(const ReportArguments& arguments) {
  check_not_input(arguments.path, arguments.paths);
  ExportFile page(arguments.path);
  const Trace trace = arguments.load();
  page.write(trace_page(trace, arguments.name()).html);
  const uint64_t bytes = page.commit();
  const std::string line =
      fmt::format("{}: {}\n", printable(arguments.path), format_bytes(static_cast<double>(bytes)));
  arguments.print(STDOUT_FILENO, is_standard_output(arguments.path) ? "" : line, trace.quality);
  return 0;
}

Action declare_report(Flags& flags) {
  const auto arguments = std::make_shared<ReportArguments>();
  flags.text("-o,--output", "FILE", arguments->path,
             "Where to write; - for standard output (default: report.html)");
  arguments->declare_selection(flags);
  return [arguments] { return write_report(*arguments); };
}

}  // namespace

Verb report_verb() {
  return {"report", "Write one page of HTML to read and to send",
          "  opscope report my-trace -o report.html\n"
          "  opscope report my-trace --rank 3 --steps 100:200",
          declare_report};
}

}  // namespace opscope
