#include "system_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/own_descriptors.hpp"

namespace opscope::stacks {
namespace {

thread_local bool has_own_descriptors = false;

}  // namespace

void leave_programs_descriptors() { has_own_descriptors = take_own_descriptors(); }

SystemFile::SystemFile(const std::string& path)
    : fd_(has_own_descriptors ? open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1) {}

SystemFile::~SystemFile() {
  if (fd_ >= 0) close(fd_);
}

std::string_view SystemFile::text() const {
  static char buffer[4096];
  const ssize_t count = fd_ >= 0 ? pread(fd_, buffer, sizeof buffer, 0) : 0;
  return {buffer, static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

int64_t number_in(std::string_view text, std::string_view label, int words_on) {
  constexpr std::string_view kBlanks = " \t";
  size_t at = text.find(label);
  if (at == std::string_view::npos) return -1;
  at = text.find_first_not_of(kBlanks, at + label.size());
  for (; words_on > 0; --words_on) at = text.find_first_not_of(kBlanks, text.find_first_of(kBlanks, at));
  text.remove_prefix(std::min(at, text.size()));
  const bool is_hexadecimal = text.starts_with("0x");
  int64_t number = -1;
  std::from_chars(text.data() + (is_hexadecimal ? 2 : 0), text.data() + text.size(), number,
                  is_hexadecimal ? 16 : 10);
  return number;
}

std::string file_of_thread(pid_t tid, const char* name) {
  return "/proc/self/task/" + std::to_string(tid) + "/" + name;
}

int64_t cpu_time_ns(pid_t tid) {
  // As pthread_getcpuclockid makes it. That would follow a pointer to a thread that may be gone.
  constexpr unsigned kOfOneThread = 6;
  timespec time{};
  if (tid <= 0 ||
      clock_gettime(static_cast<clockid_t>(~static_cast<unsigned>(tid) << 3 | kOfOneThread), &time) != 0)
    return -1;
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}  // namespace opscope::stacks
