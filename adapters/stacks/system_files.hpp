#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

// What the kernel tells the sampler's thread, through descriptors that the program cannot see or close.
namespace opscope::stacks {

// Gives the calling thread an empty table of descriptors of its own. Where that fails, no file opens.
void leave_programs_descriptors();

class SystemFile {
 public:
  SystemFile() = default;
  explicit SystemFile(const std::string& path);
  SystemFile(SystemFile&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  SystemFile& operator=(SystemFile&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~SystemFile();

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }
  // What a small file says now; nothing if it is not open. The text is valid until the next call on any file.
  std::string_view text() const;

 private:
  int fd_ = -1;
};

// The number that is so many words after `label`, or -1. It may be hexadecimal, with 0x before it.
int64_t number_in(std::string_view text, std::string_view label = {}, int words_on = 0);

std::string file_of_thread(pid_t tid, const char* name);
// -1 if the thread has ended.
int64_t cpu_time_ns(pid_t tid);

}  // namespace opscope::stacks
