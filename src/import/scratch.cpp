#include "import/scratch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "base/error.hpp"

namespace opscope {
namespace {

constexpr std::string_view kScratchPrefix = "opscope-scratch-";

File lock_directory(const std::filesystem::path& path) {
  File directory = File::try_open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  return directory && flock(directory.fd(), LOCK_EX | LOCK_NB) == 0 ? std::move(directory) : File();
}

void remove_abandoned(const std::filesystem::path& parent) {
  // A new one is not locked yet.
  constexpr time_t kGraceSeconds = 60;
  std::error_code error;
  for (std::filesystem::directory_iterator at(parent, error), end; !error && at != end; at.increment(error)) {
    struct stat status {};
    if (!at->path().filename().string().starts_with(kScratchPrefix) ||
        lstat(at->path().c_str(), &status) != 0 || status.st_uid != geteuid() ||
        std::time(nullptr) - status.st_mtime < kGraceSeconds)
      continue;
    std::error_code ignored;
    if (const File lock = lock_directory(at->path())) std::filesystem::remove_all(at->path(), ignored);
  }
}

}  // namespace

Scratch::Scratch() : owner_pid_(getpid()) {
  const std::filesystem::path parent = temporary_directory();
  remove_abandoned(parent);
  std::string name = absolute(parent / kScratchPrefix).lexically_normal().string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Error(fmt::format("{}: cannot make a temporary directory: {}; set TMPDIR to a writable one",
                            parent.string(), describe_errno(errno)));
  }
  path_ = name;
  lock_ = lock_directory(path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  if (getpid() == owner_pid_) std::filesystem::remove_all(path_, ignored);
}

}  // namespace opscope
