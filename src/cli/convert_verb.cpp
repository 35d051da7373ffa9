#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "base/error.hpp"
#include "cli/reading.hpp"
#include "export/exports.hpp"
#include "export/stored_tables.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

struct ConvertArguments : Reading {
  std::string target;
};

int convert(const ConvertArguments& arguments) {
  const std::string& target = arguments.target;
  if (target.empty()) throw Error("say where to write with -o, as -o run.optables");
  check_tables_name(target);
  check_not_input(target, arguments.paths);
  const Trace trace = arguments.load();
  const uint64_t bytes = store_tables(trace, target);
  arguments.print(
      STDOUT_FILENO,
      fmt::format("{}: {}, {}, {}\n", printable(target), format_counted(trace.ranks.size(), "rank"),
                  format_counted(trace.quality.events, "event"), format_bytes(static_cast<double>(bytes))),
      trace.quality);
  return 0;
}

Action declare_convert(Flags& flags) {
  const auto arguments = std::make_shared<ConvertArguments>();
  flags.text("-o,--output", "FILE.optables", arguments->target, "The file to write");
  flags.paths("TRACE", arguments->paths, "Files and directories from another profiler");
  return [arguments] { return convert(*arguments); };
}

}  // namespace

Verb convert_verb() {
  return {"convert", "Store another profiler's trace as one small file that opens at once",
          "  opscope convert tensorboard-logs/ -o run.optables\n"
          "  opscope summary run.optables",
          declare_convert};
}

}  // namespace opscope
