#include "base/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace opscope {
namespace {

bool within_size_limit(uint64_t end) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || end <= limit.rlim_cur;
}

struct flock whole_file(short type) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  return range;
}

}  // namespace

File::~File() {
  if (fd_ >= 0) ::close(fd_);
}

File File::try_open(const std::string& path, int flags) noexcept {
  File file;
  do {
    file.fd_ = ::open(path.c_str(), flags | O_CLOEXEC, 0600);
  } while (file.fd_ < 0 && errno == EINTR);
  // In a program that closed a standard stream, its output would otherwise land in this file.
  if (file.fd_ >= 0 && file.fd_ <= STDERR_FILENO) {
    const int low = file.fd_;
    file.fd_ = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(low);
  }
  return file;
}

File File::open(const std::string& path, int flags) {
  File file = try_open(path, flags);
  if (!file) throw Error(path + ": cannot open: " + describe_errno(errno));
  return file;
}

File File::try_make_unnamed(const std::string& directory) {
  std::string path = directory + "/opscope-XXXXXX";
  File file;
  file.fd_ = mkostemp(path.data(), O_CLOEXEC);
  if (file) unlink(path.c_str());
  return file;
}

std::string temporary_directory() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

File File::duplicate(int fd) {
  File file;
  file.fd_ = fcntl(fd, F_DUPFD_CLOEXEC, 3);
  if (!file) throw Error("cannot duplicate a descriptor: " + describe_errno(errno));
  return file;
}

uint64_t File::size() const {
  struct stat status {};
  return fstat(fd_, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

size_t File::read_at(uint64_t offset, std::span<char> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        pread(fd_, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw Error("cannot read: " + describe_errno(errno));
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

int File::write_at(uint64_t offset, std::string_view bytes) const noexcept {
  if (!within_size_limit(offset + bytes.size())) return EFBIG;
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : EIO;
    bytes.remove_prefix(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
  return 0;
}

int File::allocate(uint64_t offset, uint64_t bytes) const noexcept {
  if (!within_size_limit(offset + bytes)) return EFBIG;
  int code = EINTR;
  while (code == EINTR) code = posix_fallocate(fd_, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  return code;
}

bool try_lock_file(const File& file) {
  struct flock range = whole_file(F_WRLCK);
  return fcntl(file.fd(), F_OFD_SETLK, &range) == 0;
}

void unlock_file(const File& file) {
  struct flock range = whole_file(F_UNLCK);
  fcntl(file.fd(), F_OFD_SETLK, &range);
}

bool is_file_locked(const File& file) {
  struct flock range = whole_file(F_WRLCK);
  return fcntl(file.fd(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

std::optional<std::string> read_small_file(const std::string& path, size_t limit_bytes) {
  const File file = File::try_open(path, O_RDONLY | O_NONBLOCK);
  if (!file) return std::nullopt;
  std::string text(limit_bytes, '\0');
  try {
    text.resize(file.read_at(0, text));
  } catch (const Error&) {
    return std::nullopt;
  }
  return text;
}

}  // namespace opscope
