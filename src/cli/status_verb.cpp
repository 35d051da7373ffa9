#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "analysis/dumps/hangs.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/reading.hpp"
#include "format/directory.hpp"
#include "format/file_names.hpp"
#include "import/live_trace.hpp"
#include "report/selection_text.hpp"
#include "views/status/status_report.hpp"

namespace opscope {
namespace {

struct StatusArguments : Reading {
  bool watch = false;
  std::string linger = "1m";
};

// A verdict takes all ranks, so --rank chooses only which are listed.
void keep_listed_ranks(StatusResult& status, const std::vector<int32_t>& ranks) {
  if (ranks.empty()) return;
  std::vector<ProcessStatus> kept;
  std::vector<size_t> places(status.processes.size(), SIZE_MAX);
  for (size_t at = 0; at < status.processes.size(); ++at) {
    const auto is_named = [&](const Verdict& verdict) {
      return std::ranges::count(verdict.elsewhere, at) > 0;
    };
    if (std::ranges::count(ranks, status.processes[at].rank) == 0 &&
        std::ranges::none_of(status.verdicts, is_named))
      continue;
    places[at] = kept.size();
    kept.push_back(status.processes[at]);
  }
  for (const int32_t rank : ranks) {
    if (std::ranges::count(kept, rank, &ProcessStatus::rank) == 0)
      throw Error(fmt::format("--rank: the trace has no rank {}", rank));
  }
  for (Verdict& verdict : status.verdicts) {
    for (size_t& at : verdict.elsewhere) at = places[at];
  }
  status.processes = std::move(kept);
}

// It is drawn over the last one, and cut to the screen, so that nothing flickers or scrolls.
std::string as_screen(const std::string& title, const std::string& text) {
  winsize size{};
  const size_t height =
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 2 ? size.ws_row - 1 : 1000;
  std::string screen = "\x1b[H";
  size_t lines = 0;
  for (const char c :
       fmt::format("{}  {:%H:%M:%S}\n\n{}", printable(title), fmt::localtime(std::time(nullptr)), text)) {
    if (lines < height) screen += c == '\n' ? "\x1b[K\n" : std::string(1, c);
    lines += c == '\n' ? 1 : 0;
  }
  return screen + "\x1b[J";
}

// It compares the job's clock with this machine's, and so serves only where the end was not watched.
int64_t time_since_the_end_ns(const StatusResult& status) {
  int64_t last_ns = 0;
  for (const ProcessStatus& at : status.processes) {
    if (at.process.state != Process::State::unknown && at.process.state != Process::State::copied)
      last_ns = std::max(last_ns, at.process.last_ns);
  }
  return std::max<int64_t>(clock_ns(CLOCK_REALTIME) - last_ns, 0);
}

// A dump that could not be read, or whose rank is a guess, bears on the verdict.
Quality what_is_lacking(const Quality& quality, bool is_of_dumps) {
  Quality lacks{.losses = quality.losses};
  for (const std::string& note : quality.notes) {
    if (is_of_dumps ? note.find("`opscope status`") == std::string::npos
                    : note.find("the default cap") != std::string::npos)
      lacks.note(note);
  }
  return lacks;
}

int show_status(const StatusArguments& arguments) {
  const std::optional<int64_t> linger_ns = parse_duration_ns(arguments.linger);
  if (!linger_ns) throw Error(concat("--linger: '", arguments.linger, "' is not a time such as 30s or 10m"));
  const std::vector<int32_t> ranks = parse_selection({arguments.ranks}).ranks;
  LiveTrace live({arguments.paths.begin(), arguments.paths.end()});
  const bool redraws = arguments.watch && arguments.format == "table" && isatty(STDOUT_FILENO) != 0;
  const std::string first_path = arguments.paths.empty() ? "" : arguments.paths.front();
  while (arguments.watch && format::await_job(first_path) && format::list_trace_files(first_path).empty())
    usleep(200'000);
  std::optional<int64_t> seen_running_ns;
  for (bool has_shown_the_end = false;; sleep(1)) {
    const Trace trace = live.read();
    StatusResult status = analyse_status(trace);
    const bool runs = std::ranges::any_of(status.processes, [](const ProcessStatus& at) {
      return at.process.state == Process::State::running || at.process.state == Process::State::frozen;
    });
    const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (runs || !seen_running_ns) seen_running_ns = now_ns - (runs ? 0 : time_since_the_end_ns(status));
    const bool goes_on = arguments.watch && (runs || now_ns - *seen_running_ns < *linger_ns);
    keep_listed_ranks(status, ranks);
    std::string text = report_status(status, trace.quality, arguments.output(STDOUT_FILENO));
    if (goes_on && !runs && arguments.format == "table")
      text += fmt::format("\nNothing runs. Waiting up to {} for a restart.\n", arguments.linger);
    // While it waits, nothing changes.
    if (std::exchange(has_shown_the_end, !runs) && !runs && goes_on && !redraws) continue;
    // How each process ended is the answer here, and no warning.
    const Quality losses = goes_on ? Quality() : what_is_lacking(trace.quality, has_dumps(trace));
    arguments.print(STDOUT_FILENO,
                    redraws                                  ? as_screen(arguments.title(), text)
                    : goes_on && arguments.format == "table" ? text + '\n'
                                                             : text,
                    losses);
    if (!goes_on) return 0;
  }
}

Action declare_status(Flags& flags) {
  const auto arguments = std::make_shared<StatusArguments>();
  flags.paths("TRACE", arguments->paths,
              "The trace directory of a running, hung or dead job, or of its flight-recorder dumps");
  flags.flag("-w,--watch", arguments->watch, "Refresh it every second, until the job has ended");
  flags.text("--linger", "TIME", arguments->linger, "How long --watch waits for a restart (default: 1m)");
  flags.text("--rank", "R[,R...]", arguments->ranks, "List only these ranks, and any that a verdict names");
  flags.choice("--format", {"table", "json", "csv"}, arguments->format, "JSON and CSV hold every row");
  flags.count("--top", arguments->top, "Processes in a table; 0 shows all");
  return [arguments] { return show_status(*arguments); };
}

}  // namespace

Verb status_verb() {
  return {"status", "Show what each rank is in now, or was in when it died",
          "  opscope status my-trace\n"
          "  opscope status my-trace --watch",
          declare_status};
}

}  // namespace opscope
