#include "import/input_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "format/layout.hpp"
#include "import/dumps/dump_reader.hpp"
#include "import/input.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDumpHeadBytes = 512;

class Lister {
 public:
  void add_named(const fs::path& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
      throw Error(fmt::format("{}: {}; give the path of a trace file or directory", path.string(),
                              describe_errno(errno)));
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      throw Error(path.string() + ": it is a pipe, socket or device; save the trace to a file first");
    }
    add(path, status, true);
    while (!directories_.empty()) {
      const fs::path directory = std::move(directories_.back());
      directories_.pop_back();
      walk(directory);
    }
  }

  InputListing take() && { return std::move(listing_); }

 private:
  void add(const fs::path& path, const struct stat& status, bool named) {
    // Knowing files by inode ends link loops, and makes two paths to one file count once.
    const auto [entry, added] = seen_.try_emplace({status.st_dev, status.st_ino}, listing_.files.size());
    if (S_ISDIR(status.st_mode)) {
      if (added) directories_.push_back(path);
    } else if (S_ISREG(status.st_mode)) {
      if (added) listing_.files.push_back({.path = path, .stored_bytes = uint64_t(status.st_size)});
      listing_.files[entry->second].named |= named;
    }
  }

  void walk(const fs::path& directory) {
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator at(directory, error), end; !error && at != end; at.increment(error)) {
      entries.push_back(at->path());
    }
    if (error) {
      listing_.problems.push_back(
          fmt::format("{}: cannot list: {}; check its permissions", directory.string(), error.message()));
    }
    std::sort(entries.begin(), entries.end());
    const size_t waiting = directories_.size();
    for (const fs::path& path : entries) {
      struct stat status {};
      if (stat(path.c_str(), &status) == 0) add(path, status, false);
    }
    std::reverse(directories_.begin() + static_cast<ptrdiff_t>(waiting), directories_.end());
  }

  InputListing listing_;
  std::vector<fs::path> directories_;
  std::map<std::pair<dev_t, ino_t>, size_t> seen_;
};

// Gives the reason where not one byte can be had.
std::string read_head(InputFile& file) {
  // To open a pool makes its process move it.
  if (file.path.extension() == format::kPoolSuffix) return "";
  try {
    InputStream input(file.path);
    // Dumps come by the thousand, and their first bytes tell them.
    file.head = input.read_rest(kDumpHeadBytes);
    if (file.head.size() == kDumpHeadBytes && !is_pickled_dump(file.head))
      file.head += input.read_rest(kHeadBytes - kDumpHeadBytes);
    return file.head.empty() ? input.damage() : "";
  } catch (const Error& error) {
    // Flight mode removes old files while they are being listed.
    std::error_code ignored;
    return !file.named && !fs::exists(file.path, ignored)
               ? ""
               : fmt::format("{}; check its permissions", error.what());
  }
}

}  // namespace

InputListing list_input_files(const std::vector<fs::path>& paths) {
  Lister lister;
  for (const fs::path& path : paths) lister.add_named(path);
  InputListing listing = std::move(lister).take();

  std::vector<InputFile> files = std::exchange(listing.files, {});
  std::vector<std::string> problems(files.size());
  parallel_for(files.size(), [&](size_t at) { problems[at] = read_head(files[at]); });
  for (size_t at = 0; at < files.size(); ++at) {
    if (problems[at].empty()) {
      listing.files.push_back(std::move(files[at]));
    } else {
      listing.problems.push_back(std::move(problems[at]));
    }
  }
  return listing;
}

}  // namespace opscope
