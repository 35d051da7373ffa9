#include "base/whole_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

// Unlike a trace, an output is for others to read, so it has the permissions that the umask gives.
File create_shared(const std::string& path, int flags) {
  const int fd = open(path.c_str(), flags | O_WRONLY | O_CLOEXEC, 0666);
  if (fd < 0) return {};
  File file = File::duplicate(fd);
  close(fd);
  return file;
}

std::string scratch_beside(const std::string& path) {
  return concat(path, ".", std::to_string(random_id() % 1'000'000), ".part");
}

}  // namespace

WholeFile::WholeFile(const std::string& path) : name_(path == "-" ? "standard output" : path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const bool is_open_already =
      path == "/dev/stderr" || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
  if (is_standard_output(path) || is_open_already ||
      (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    file_ =
        is_standard_output(path) ? File::duplicate(STDOUT_FILENO) : File::try_open(path, O_WRONLY | O_APPEND);
    if (!file_) fail(errno);
    return;
  }
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) fail(error.value());
  target_ = target;
  // A file with no name leaves nothing behind, even after SIGKILL. Not every file system has those.
  if (access("/proc/self/fd", X_OK) == 0) file_ = create_shared(target.parent_path(), O_TMPFILE);
  if (file_) return;
  const std::string scratch = scratch_beside(target_);
  file_ = create_shared(scratch, O_CREAT | O_EXCL);
  if (!file_) fail(errno);
  scratch_ = scratch;
}

WholeFile::~WholeFile() {
  if (!scratch_.empty()) unlink(scratch_.c_str());
}

void WholeFile::fail(int code) const { throw Error(name_ + ": cannot write: " + describe_errno(code)); }

void WholeFile::write(std::string_view bytes) {
  const uint64_t offset = std::exchange(size_, size_ + bytes.size());
  if (!target_.empty()) {
    if (const int code = file_.write_at(offset, bytes)) fail(code);
    return;
  }
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.fd(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(errno);
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
  }
}

void WholeFile::commit() {
  if (target_.empty()) return;
  if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(file_.fd(), old.st_mode & 0777);
  if (scratch_.empty()) {
    const std::string scratch = scratch_beside(target_);
    const std::string own = "/proc/self/fd/" + std::to_string(file_.fd());
    if (linkat(AT_FDCWD, own.c_str(), AT_FDCWD, scratch.c_str(), AT_SYMLINK_FOLLOW) != 0) fail(errno);
    scratch_ = scratch;
  }
  // A network file system may tell of a full disk only now.
  if (close(file_.release()) != 0 || std::rename(scratch_.c_str(), target_.c_str()) != 0) fail(errno);
  scratch_.clear();
}

void write_whole_file(const std::string& path, std::string_view bytes) {
  WholeFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace opscope
