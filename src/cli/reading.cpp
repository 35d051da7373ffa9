#include "cli/reading.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "analysis/selection.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/progress_bar.hpp"
#include "import/read_trace.hpp"

namespace opscope {
namespace {

// "A:B", where either may be left out.
template <typename Parse>
std::optional<Selection::Range> parse_range(std::string_view text, Parse parse) {
  const std::vector<std::string_view> ends = split(text, ':');
  if (ends.size() != 2) return std::nullopt;
  const std::optional<int64_t> first = ends[0].empty() ? INT64_MIN : parse(ends[0]);
  const std::optional<int64_t> last = ends[1].empty() ? INT64_MAX : parse(ends[1]);
  if (!first || !last || *first >= *last) return std::nullopt;
  return Selection::Range{*first, *last};
}

Selection parse_selection(const Reading& reading) {
  Selection selection{.step_scope = reading.step_scope};
  if (!reading.ranks.empty()) {
    for (const std::string_view word : split(reading.ranks, ',')) {
      const std::optional<int32_t> rank = parse_integer<int32_t>(trim(word));
      if (!rank) throw Error(fmt::format("--rank '{}': give a number or a list, such as 0,3", reading.ranks));
      selection.ranks.push_back(*rank);
    }
  }
  if (!reading.steps.empty()) {
    const std::optional<int32_t> one = parse_integer<int32_t>(reading.steps);
    selection.steps =
        one ? Selection::Range{*one, int64_t{*one} + 1} : parse_range(reading.steps, parse_integer<int64_t>);
    if (!selection.steps) {
      throw Error(fmt::format("--steps '{}': give A:B with A below B, such as 10:20 or 10:", reading.steps));
    }
  }
  if (!reading.time.empty()) {
    selection.time_ns = parse_range(reading.time, parse_duration_ns);
    if (!selection.time_ns) {
      throw Error(
          fmt::format("--time '{}': give A:B with A before B, such as 1.5s:2s or :300ms", reading.time));
    }
  }
  return selection;
}

}  // namespace

void Reading::declare(Flags& flags) {
  flags.choice("--format", {"table", "json", "csv"}, format, "JSON and CSV hold every row");
  flags.count("--top", top, "Rows in a table; 0 shows all");
  declare_selection(flags);
}

void Reading::declare_selection(Flags& flags) {
  flags.paths("TRACE", paths, "A trace directory, or files and directories from another profiler");
  flags.text("--rank", "R[,R...]", ranks, "Only these ranks");
  flags.text("--steps", "A:B", steps, "Only the steps from index A up to, but not, B");
  flags.text("--time", "A:B", time, "Only what starts between these times after the first event, as 1.5s:2s");
  declare_step_scope(flags);
}

void Reading::declare_step_scope(Flags& flags) {
  flags.text("--step-scope", "GLOB", step_scope, "Make the scopes whose names match the steps");
}

Trace Reading::load() const {
  const Selection selection = parse_selection(*this);
  Progress progress;
  const ProgressBar bar(progress);
  Trace trace = read_trace({paths.begin(), paths.end()}, progress);
  try {
    select(trace, selection);
  } catch (const Error& error) {
    throw Error(title() + ": " + error.what());
  }
  return trace;
}

std::string Reading::title() const {
  return paths.size() == 1 ? paths.front() : fmt::format("{} and {} more", paths.front(), paths.size() - 1);
}

Output Reading::output(int fd) const {
  return {format == "json"  ? Format::json
          : format == "csv" ? Format::csv
                            : Format::table,
          Terminal::behind(fd), top};
}

void Reading::print(int fd, const std::string& answer, const Quality& quality) const {
  std::FILE* stream = fd == STDOUT_FILENO ? stdout : stderr;
  if (std::fwrite(answer.data(), 1, answer.size(), stream) != answer.size() || std::fflush(stream) != 0) {
    throw Error("cannot write the answer: " + describe_errno(errno));
  }
  const std::string warnings = quality_text(quality, Terminal::behind(STDERR_FILENO));
  if (!warnings.empty()) std::fprintf(stderr, "%s%s", format == "table" ? "\n" : "", warnings.c_str());
}

Action Reading::answering(std::function<std::string(const Trace&, const Output&)> answer) const {
  return [this, answer = std::move(answer)] {
    const Trace trace = load();
    print(STDOUT_FILENO, answer(trace, output(STDOUT_FILENO)), trace.quality);
    return 0;
  };
}

}  // namespace opscope
