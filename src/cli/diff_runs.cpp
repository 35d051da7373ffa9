#include "cli/diff_runs.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.hpp"
#include "cli/child.hpp"
#include "format/directory.hpp"

namespace opscope {

namespace fs = std::filesystem;

PairedRuns::PairedRuns(std::string directory)
    : directory_(std::move(directory)), is_temporary_(directory_.empty()) {
  std::error_code error;
  if (is_temporary_) {
    directory_ = fs::temp_directory_path(error) / "opscope-diff-XXXXXX";
    if (mkdtemp(directory_.data()) == nullptr)
      throw Error(directory_ + ": cannot make the directory: " + describe_errno(errno));
  } else if (fs::exists(directory_, error) && !fs::is_empty(directory_, error)) {
    throw Error(directory_ + ": it exists already; give a new or empty directory");
  }
}

PairedRuns::~PairedRuns() {
  std::error_code ignored;
  if (is_temporary_) fs::remove_all(directory_, ignored);
}

std::array<std::vector<std::string>, 2> PairedRuns::record(const std::array<std::string, 2>& commands,
                                                           size_t runs) const {
  constexpr const char* kSides[] = {"base", "new"};
  const std::string self = fs::read_symlink("/proc/self/exe");
  std::array<std::vector<std::string>, 2> traces;
  for (size_t turn = 0; turn < 2 * runs; ++turn) {
    // Base, new, new, base: neither always runs on a machine that the other has warmed.
    const size_t side = (turn + 1) / 2 % 2;
    const std::string& trace =
        traces[side].emplace_back(fs::path(directory_) / fmt::format("{}-{}", kSides[side], turn / 2 + 1));
    std::fprintf(stderr, "opscope: run %zu of %zu, %s\n", turn / 2 + 1, runs, kSides[side]);
    // Standard output is for the answer.
    const ChildEnd end =
        run_child({self, "run", "-q", "-o", trace, "--", "/bin/sh", "-c", "exec >&2; " + commands[side]},
                  [](int64_t) {});
    if (end.wait_status != 0) {
      throw Error(fmt::format(
          "the {} command {} {}; nothing was compared", kSides[side],
          WIFSIGNALED(end.wait_status) ? "was killed by signal" : "exited with status",
          WIFSIGNALED(end.wait_status) ? WTERMSIG(end.wait_status) : WEXITSTATUS(end.wait_status)));
    }
    if (std::error_code ignored; !fs::exists(trace, ignored) || format::list_trace_files(trace).empty())
      throw Error(
          fmt::format("the {} command recorded nothing, so there is nothing to compare", kSides[side]));
  }
  return traces;
}

}  // namespace opscope
