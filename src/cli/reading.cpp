#include "cli/reading.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/bulk_memory.hpp"
#include "base/error.hpp"
#include "cli/progress_bar.hpp"
#include "import/read_trace.hpp"
#include "report/selection_text.hpp"

namespace opscope {
namespace {

// Each window needs the memory that the one before freed, and fresh pages cost an eighth of a read.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  // The heap keeps this, so a small trace is analysed in a few huge pages.
  constexpr size_t kFirstBytes = 30 << 20;
  const auto first = std::make_unique_for_overwrite<char[]>(kFirstBytes);
  prefer_huge_pages(first.get(), kFirstBytes);
#endif
}

void write_answer(int fd, std::string_view text) {
  std::FILE* stream = fd == STDOUT_FILENO ? stdout : stderr;
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0)
    throw Error("cannot write the answer: " + describe_errno(errno));
}

}  // namespace

void Reading::declare(Flags& flags) {
  flags.choice("--format", {"table", "json", "csv"}, format, "JSON and CSV hold every row");
  flags.count("--top", top, "Rows in a table; 0 shows all");
  declare_selection(flags);
}

void Reading::declare_selection(Flags& flags) {
  flags.paths("TRACE", paths, "A trace directory, or files and directories from another profiler");
  declare_filters(flags);
}

void Reading::declare_filters(Flags& flags) {
  flags.text("--rank", "R[,R...]", ranks, "Only these ranks");
  flags.text("--steps", "A:B", steps, "Only the steps from index A up to, but not, B");
  flags.text("--time", "A:B", time, "Only what starts between these times after the first event, as 1.5s:2s");
  declare_step_scope(flags);
}

void Reading::declare_step_scope(Flags& flags) {
  flags.text("--step-scope", "GLOB", step_scope, "Make the scopes whose names match the steps");
}

Trace Reading::load() const {
  const Selection selection = parse_selection({ranks, steps, time, step_scope});
  Progress progress;
  const ProgressBar bar(progress);
  Trace trace = read_trace({paths.begin(), paths.end()}, progress, steps_to_read(selection));
  // Beside large tables that are held whole, it would only raise the peak.
  constexpr uint64_t kFewEvents = 500'000;
  if (trace.quality.events < kFewEvents || std::ranges::any_of(trace.ranks, &Tables::is_outline))
    keep_freed_memory();
  try {
    select(trace, selection);
  } catch (const Error& error) {
    throw Error(title() + ": " + error.what());
  }
  return trace;
}

Output Reading::output(int fd) const {
  return {format == "json"  ? Format::json
          : format == "csv" ? Format::csv
                            : Format::table,
          Terminal::behind(fd), top, std::bind_front(write_answer, fd)};
}

void Reading::print(int fd, const std::string& answer, const Quality& quality) const {
  write_answer(fd, answer);
  const std::string warnings = quality_text(quality, Terminal::behind(STDERR_FILENO));
  if (!warnings.empty()) std::fprintf(stderr, "%s%s", format == "table" ? "\n" : "", warnings.c_str());
}

}  // namespace opscope
