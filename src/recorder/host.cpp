#include "recorder/host.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "recorder/store/file_thread.hpp"

namespace opscope::recorder {
namespace {

// The file that note_standard_error() found. No file has the inode 0.
std::atomic<dev_t> error_device = 0;
std::atomic<ino_t> error_inode = 0;

thread_local bool is_recorders_thread = false;

bool is_still_standard_error() {
  struct stat status {};
  return fstat(STDERR_FILENO, &status) == 0 &&
         ((status.st_dev == error_device && status.st_ino == error_inode) || isatty(STDERR_FILENO) != 0);
}

void write_warning(std::string_view message) {
  if (!is_still_standard_error()) return;
  // Only these, as the write may wait for a reader.
  sigset_t held;
  sigset_t before;
  sigemptyset(&held);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const iovec parts[] = {part("opscope: "), part(message), part("\n")};
  if (writev(STDERR_FILENO, parts, 3) < 0 && (errno == EPIPE || errno == EFBIG)) {
    sigemptyset(&held);
    sigaddset(&held, errno == EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec now{};
    sigtimedwait(&held, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void note_standard_error() noexcept {
  struct stat status {};
  // A standard stream is meant to be inherited. A descriptor that is not was opened for something else.
  const bool is_stream = fcntl(STDERR_FILENO, F_GETFD) == 0 && fstat(STDERR_FILENO, &status) == 0;
  error_device = status.st_dev;
  error_inode = is_stream ? status.st_ino : 0;
}

void warn(std::string_view message) noexcept try {
  if (!is_recorders_thread) return write_warning(message);
  // The program goes on meanwhile, and could replace the descriptor between the check and the write.
  start_thread("opscope-files", [message] {
    leave_shared_descriptors(STDERR_FILENO);
    write_warning(message);
  }).join();
} catch (const std::exception&) {
  write_warning(message);
}

SignalsHeld::SignalsHeld() {
  sigset_t all;
  sigfillset(&all);
  // A fault while it is held would pass CutGuard by.
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

std::thread start_thread(const char* name, std::function<void()> work) {
  const SignalsHeld held;
  return std::thread([name, work = std::move(work)] {
    prctl(PR_SET_NAME, name);
    is_recorders_thread = true;
    work();
    // If it is the last thread it runs the exit handlers, and the end of a new one would run them again.
    is_recorders_thread = false;
  });
}

void Bell::ring() {
  ++rings_;
  syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Bell::wait(uint32_t seen, int64_t timeout_ns) {
  const timespec timeout{timeout_ns / 1'000'000'000, timeout_ns % 1'000'000'000};
  syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, &timeout, nullptr, 0);
}

}  // namespace opscope::recorder
