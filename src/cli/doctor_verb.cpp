#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "cli/checkups.hpp"
#include "cli/reading.hpp"
#include "report/json.hpp"

namespace opscope {
namespace {

struct DoctorArguments : Reading {
  std::string python;
  std::string directory;
};

std::string checkups_text(const std::vector<Checkup>& checkups, const Terminal& terminal) {
  constexpr size_t kIndent = 17;
  std::string text;
  for (const auto& [name, is_well, finding, cure] : checkups) {
    text += fmt::format("{}  {:<12} {}\n",
                        terminal.paint(is_well ? Ink::green : Ink::yellow, is_well ? "ok" : "no"), name,
                        wrap(printable(finding), terminal.width, kIndent));
    if (!is_well)
      text += std::string(kIndent, ' ') +
              terminal.paint(Ink::dim, wrap("To mend it: " + printable(cure), terminal.width, kIndent)) +
              '\n';
  }
  return text;
}

int examine(const DoctorArguments& arguments) {
  const std::vector<Checkup> checkups =
      check_machine(arguments.python.empty() ? "python3" : arguments.python,
                    arguments.directory.empty() ? "." : arguments.directory);
  const Columns<Checkup> columns{{"name", &Checkup::name},
                                 {"ok", &Checkup::is_well},
                                 {"finding", &Checkup::finding},
                                 {"cure", [](auto& row) { return cell_if(!row.is_well, row.cure); }}};
  const Table table = columns.table(checkups);
  JsonAnswer json{Quality{}};
  json.put("rows", table);
  const Output output = arguments.output(STDOUT_FILENO);
  arguments.print(STDOUT_FILENO,
                  output.format == Format::json  ? std::move(json).finish()
                  : output.format == Format::csv ? to_csv(table)
                                                 : checkups_text(checkups, output.terminal),
                  {});
  return 0;
}

Action declare_doctor(Flags& flags) {
  const auto arguments = std::make_shared<DoctorArguments>();
  flags.text("--python", "PATH", arguments->python, "The Python that your program uses (default: python3)");
  flags.text("-o,--output", "DIR", arguments->directory, "Where your traces are to go (default: here)");
  flags.choice("--format", {"table", "json", "csv"}, arguments->format,
               "JSON and CSV have a row for each check");
  return [arguments] { return examine(*arguments); };
}

}  // namespace

Verb doctor_verb() {
  return {"doctor", "Say what can be recorded on this machine, and what to do about the rest",
          "  opscope doctor\n"
          "  opscope doctor --python /opt/venv/bin/python -o /scratch/traces",
          declare_doctor};
}

}  // namespace opscope
