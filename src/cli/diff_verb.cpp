#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <cmath>
#include <filesystem>
#include <memory>
#include <set>

#include "base/error.hpp"
#include "base/secrets.hpp"
#include "base/whole_file.hpp"
#include "cli/diff_runs.hpp"
#include "cli/reading.hpp"
#include "export/exports.hpp"
#include "export/piece_output.hpp"
#include "views/page/page.hpp"

namespace opscope {
namespace {

constexpr int kRegressionStatus = 1;
// No argument can be this. An empty one, as from an unset variable, must not turn the gate off.
constexpr std::string_view kNoLimit{"\0", 1};

struct DiffArguments : Reading {
  std::array<std::vector<std::string>, 2> traces;
  std::array<std::string, 2> commands;
  size_t runs = 16;
  bool has_runs = false;
  bool are_paired = false;
  std::string fail_above{kNoLimit}, keep, report;
};

std::optional<double> parse_limit(std::string_view text) {
  if (text == kNoLimit) return std::nullopt;
  if (text.ends_with('%')) text.remove_suffix(1);
  double percent = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(percent) || percent < 0)
    throw Error(fmt::format("--fail-above: '{}' is not a percentage, such as 5", text));
  return percent / 100;
}

void check_sides(const DiffArguments& arguments) {
  const auto& [base, other] = arguments.traces;
  const auto& [base_command, new_command] = arguments.commands;
  const bool has_traces = !base.empty() || !other.empty();
  const bool has_commands = !base_command.empty() || !new_command.empty();
  const bool is_whole =
      has_traces     ? !base.empty() && !other.empty() && !has_commands && arguments.paths.empty()
      : has_commands ? !base_command.empty() && !new_command.empty() && arguments.paths.empty()
                     : arguments.paths.size() == 2;
  if (!is_whole)
    throw Error(
        "give two traces, or --base and --new, or --base-command and --new-command; see `opscope diff "
        "--help`");
  if (arguments.are_paired && !has_commands && (base.size() != other.size() || base.size() < 2))
    throw Error("--paired needs as many traces for --new as for --base, and two or more");
  for (const std::vector<std::string>& side : arguments.traces) {
    std::set<std::filesystem::path> seen;
    for (const std::string& trace : side) {
      if (std::error_code error; !seen.insert(std::filesystem::canonical(trace, error)).second && !error)
        throw Error(trace + ": it is given twice on one side, which would hide the noise");
    }
  }
  if (is_standard_output(arguments.report))
    throw Error("--report: give a file, as the verdict goes to standard output");
  if (has_commands && arguments.runs < 2)
    throw Error("--runs: give 2 or more, as noise is judged between them");
  if (!has_commands && (!arguments.keep.empty() || arguments.has_runs))
    throw Error("--runs and --keep-traces go with --base-command and --new-command");
}

int compare(DiffArguments& arguments) {
  check_sides(arguments);
  parse_selection({arguments.ranks, arguments.steps, arguments.time, arguments.step_scope});
  Diff diff{
      .options = {arguments.are_paired || !arguments.commands[0].empty(), parse_limit(arguments.fail_above)}};
  if (!arguments.paths.empty()) arguments.traces = {{{arguments.paths[0]}, {arguments.paths[1]}}};
  std::optional<ExportFile> page;
  if (!arguments.report.empty()) {
    for (const std::vector<std::string>& side : arguments.traces) check_not_input(arguments.report, side);
    page.emplace(arguments.report);
  }
  std::optional<PairedRuns> runs;
  if (!arguments.commands[0].empty())
    arguments.traces = runs.emplace(arguments.keep).record(arguments.commands, arguments.runs);
  diff.base_title = runs ? shown_shell_command(arguments.commands[0]) : name_trace(arguments.traces[0]).title;
  diff.new_title = runs ? shown_shell_command(arguments.commands[1]) : name_trace(arguments.traces[1]).title;

  std::array<std::vector<RunProfile>, 2> profiles;
  for (const size_t side : {0, 1}) {
    for (const std::string& trace : arguments.traces[side]) {
      arguments.paths = {trace};
      profiles[side].push_back(profile_run(arguments.load()));
    }
  }
  diff.result = compare_runs(profiles[0], profiles[1], diff.options);
  if (page) {
    page->write(diff_page(diff));
    page->commit();
  }
  arguments.print(STDOUT_FILENO,
                  arguments.format == "markdown" ? diff_markdown(diff, arguments.top)
                                                 : report_diff(diff, arguments.output(STDOUT_FILENO)),
                  diff.result.quality);
  return diff.result.regression ? kRegressionStatus : 0;
}

Action declare_diff(Flags& flags) {
  const auto arguments = std::make_shared<DiffArguments>();
  arguments->top = 15;
  flags.words("TRACE", "", arguments->paths, "The base's trace, and the new one");
  flags.words("--base", "TRACE", arguments->traces[0], "Several runs of the base, a trace each");
  flags.words("--new", "TRACE", arguments->traces[1], "Several runs of the new program");
  flags.flag("--paired", arguments->are_paired,
             "Each base run was made right beside the new run in its place");
  flags.text("--base-command", "CMD", arguments->commands[0], "A shell command to record as the base");
  flags.text("--new-command", "CMD", arguments->commands[1], "One to record in turn with it");
  flags.count("--runs", arguments->runs, "How often to run each command");
  flags.note_if_given("--runs", arguments->has_runs);
  flags.text("--keep-traces", "DIR", arguments->keep, "Keep the commands' traces in this new directory");
  flags.text("--fail-above", "PERCENT", arguments->fail_above,
             "Exit with 1 if the step is surely slower by more than this");
  flags.choice("--format", {"table", "json", "csv", "markdown"}, arguments->format,
               "Markdown suits a pull request");
  flags.count("--top", arguments->top, "Changed rows in a table; 0 shows all rows");
  flags.text("--report", "FILE", arguments->report, "Write a page of HTML too");
  arguments->declare_filters(flags);
  return [arguments] { return compare(*arguments); };
}

}  // namespace

Verb diff_verb() {
  return {"diff", "Show what changed between runs, beyond noise",
          "  opscope diff --base-command 'python old.py' --new-command 'python new.py' --fail-above 5\n"
          "  opscope diff --base main-* --new branch-* --format markdown\n"
          "  opscope diff before after --report diff.html",
          declare_diff};
}

}  // namespace opscope
