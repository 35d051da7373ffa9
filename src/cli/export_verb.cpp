#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "cli/reading.hpp"
#include "export/tagged_data.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

struct ExportArguments : Reading {
  std::string to;
  std::string destination;
};

int write_export(const ExportArguments& arguments) {
  if (arguments.to.empty()) throw Error("give the format with --to; see `opscope export --help`");
  if (arguments.destination.empty()) throw Error("give the directory to make with -o");
  const Trace trace = arguments.load();
  if (std::ranges::all_of(trace.ranks, [](const Tables& tables) { return tables.data.empty(); })) {
    throw Error(arguments.title() +
                ": it holds no tagged data; a back end gives that to opscope_report_data");
  }
  const ExportedData exported = export_tagged_data(trace, arguments.destination);
  arguments.print(
      STDOUT_FILENO,
      fmt::format("{}: {} in {}, and index.csv\n", printable(arguments.destination),
                  format_bytes(static_cast<double>(exported.bytes)), format_counted(exported.files, "file")),
      trace.quality);
  return 0;
}

Action declare_export(Flags& flags) {
  const auto arguments = std::make_shared<ExportArguments>();
  flags.choice("--to", {"data"}, arguments->to, "data: the tagged bytes that back ends reported");
  flags.text("-o,--output", "PATH", arguments->destination, "Where to write; for data, a new directory");
  arguments->declare_selection(flags);
  return [arguments] { return write_export(*arguments); };
}

}  // namespace

Verb export_verb() {
  return {"export", "Write what a trace holds in another form", "  opscope export my-trace --to data -o raw",
          declare_export};
}

}  // namespace opscope
