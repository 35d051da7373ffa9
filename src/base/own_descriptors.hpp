#pragma once

#include <dirent.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

// It needs no library, so that the sampler of stacks can use it too.
namespace opscope {

// A copy of the program's descriptor would keep its pipe from ending.
inline void close_descriptors_but(int kept) {
  // This makes room for the listing's own.
  close(kept == 0 ? 1 : 0);
  DIR* const listing = opendir("/proc/thread-self/fd");
  if (listing == nullptr) {
    for (int fd = 0, end = static_cast<int>(std::min(sysconf(_SC_OPEN_MAX), 1L << 20)); fd < end; ++fd) {
      if (fd != kept) close(fd);
    }
    return;
  }
  while (const dirent* const entry = readdir(listing)) {
    int fd = kept;
    std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), fd);
    if (fd != kept && fd != dirfd(listing)) close(fd);
  }
  closedir(listing);
}

// Gives the calling thread a table that holds `kept` alone, if that is a descriptor. False where the system
// forbids it.
inline bool take_own_descriptors(int kept = -1) {
  // Older headers have neither. The number is the same on every architecture.
  constexpr long kCloseRange = 436;
  constexpr unsigned kCloseRangeUnshare = 2;
  if (syscall(kCloseRange, kept + 1, ~0U, kCloseRangeUnshare) == 0) {
    if (kept > 0) syscall(kCloseRange, 0, kept - 1, 0);
    return true;
  }
  // Before Linux 5.9.
  if (unshare(CLONE_FILES) != 0) return false;
  close_descriptors_but(kept);
  return true;
}

}  // namespace opscope
