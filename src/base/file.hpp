#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace opscope {

// An open file descriptor. It is closed on exec, and what it creates is private to the owner.
class File {
 public:
  File() = default;
  File(File&& other) noexcept : fd_(other.release()) {}
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~File();

  // Takes open(2)'s flags. The first throws Error; the second leaves errno set and gives a closed File.
  static File open(const std::string& path, int flags);
  static File try_open(const std::string& path, int flags) noexcept;

  // For reading and writing. It leaves errno set and gives a closed File if it fails.
  static File try_make_unnamed(const std::string& directory);

  // Another descriptor of the same open file. Throws Error.
  static File duplicate(int fd);

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  uint64_t size() const;

  // Fills `into` and gives the count, which is short only at the end of the file. Throws Error.
  size_t read_at(uint64_t offset, std::span<char> into) const;

  // Both give 0 or an errno. They give EFBIG rather than let the kernel raise SIGXFSZ.
  int write_at(uint64_t offset, std::string_view bytes) const noexcept;
  int allocate(uint64_t offset, uint64_t bytes) const noexcept;

 private:
  int fd_ = -1;
};

// A lock belongs to the open file, and goes when that is closed. A recording holds its pool's for as long as
// it lives.
bool try_lock_file(const File& file);
void unlock_file(const File& file);
bool is_file_locked(const File& file);

// $TMPDIR, or /tmp.
std::string temporary_directory();

// The first `limit_bytes` of a file, those under /proc too; nothing if it cannot be read.
std::optional<std::string> read_small_file(const std::string& path, size_t limit_bytes = 1 << 16);

}  // namespace opscope
