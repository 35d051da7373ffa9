#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>

// The manners that the recorder keeps in someone else's process.
namespace opscope::recorder {

// Around any work that may make a system call: the program's errno stays, and its thread is not cancelled
// inside the recorder.
class HostGuard {
 public:
  HostGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  HostGuard(const HostGuard&) = delete;
  HostGuard& operator=(const HostGuard&) = delete;
  ~HostGuard() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

// Blocks every signal on this thread while it lives.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Remembers which file standard error is: as the library loads, and when the program opens a recording.
void note_standard_error() noexcept;
// One line on standard error, past stdio and without a signal. A program that has closed that may have a file
// of its own under the number, so the line goes only to the remembered file or to a terminal.
void warn(std::string_view message) noexcept;

// The new thread has every signal blocked, and so never takes one of the program's. Throws.
std::thread start_thread(const char* name, std::function<void()> work);

// Wakes sleepers without a lock, so a fork cannot catch it held.
class Bell {
 public:
  uint32_t rings() const { return rings_; }
  void ring();
  // Returns at once if it has rung since rings() gave `seen`.
  void wait(uint32_t seen, int64_t timeout_ns);

 private:
  std::atomic<uint32_t> rings_{0};
};

}  // namespace opscope::recorder
