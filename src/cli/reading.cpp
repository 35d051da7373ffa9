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
#include "model/outline.hpp"
#include "report/selection_text.hpp"

namespace opscope {
namespace {

constexpr int kLargestKeptBytes = 32 << 20;  // the most that glibc takes
constexpr size_t kHugeBlockBytes = 30 << 20, kMostHugeBytes = 4 * kHugeBlockBytes;

// The heap keeps freed blocks of up to that size, as fresh pages cost an eighth of a read.
void keep_freed_memory([[maybe_unused]] int block_bytes) {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, block_bytes);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

// The heap keeps what this takes and gives back, so its next so many bytes are in huge pages. None is
// touched.
void prepare_huge_pages(size_t bytes) {
  keep_freed_memory(kLargestKeptBytes);
  std::vector<std::unique_ptr<char[]>> blocks((bytes + kHugeBlockBytes - 1) / kHugeBlockBytes);
  for (std::unique_ptr<char[]>& block : blocks) {
    block.reset(new (std::nothrow) char[kHugeBlockBytes]);
    if (block) prefer_huge_pages(block.get(), kHugeBlockBytes);
  }
}

Trace read_with_a_tuned_heap(const std::vector<std::string>& paths, Progress& progress,
                             const Selection& selection) {
  prepare_huge_pages(kHugeBlockBytes);  // all that a small trace needs
  keep_freed_memory(2 << 20);
  Trace trace = read_trace({paths.begin(), paths.end()}, progress, steps_to_read(selection));
  // Each window needs the memory that the one before freed. Beside large tables that are held whole, that
  // would only raise the peak.
  constexpr uint64_t kFewEvents = 500'000, kBytesAnEvent = 56;
  if (std::ranges::any_of(trace.ranks, [](const Tables& rank) { return rank.stretches.size() > 1; })) {
    prepare_huge_pages(std::min<uint64_t>(piece_events() * kBytesAnEvent, kMostHugeBytes));
  } else if (trace.quality.events < kFewEvents || std::ranges::any_of(trace.ranks, &Tables::is_outline)) {
    keep_freed_memory(kLargestKeptBytes);
  }
  return trace;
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
  Trace trace = read_with_a_tuned_heap(paths, progress, selection);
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
