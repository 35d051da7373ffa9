#include "recorder/store/cut_guard.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

namespace opscope::recorder {

namespace {

// What it reads is not used, so it is no race.
__attribute__((no_sanitize("thread"))) void touch(const volatile char* byte) {
  [[maybe_unused]] const char read = *byte;
}

}  // namespace

struct BusErrors {
  static inline std::atomic<CutGuard*> guard = nullptr;
  // A handler that the program installs may pass signals on to the one that it found. So the one that goes on
  // top of it is another function, with its own memory of what was there before.
  static constexpr size_t kLevels = 4;
  static inline std::array<struct sigaction, kLevels> befores{};
  static inline size_t levels_used = 0;

  static bool is_of_the_pool(const siginfo_t& info) {
    CutGuard* const own = guard;
    if (own == nullptr) return false;
    // A later handler, such as Python's faulthandler, may raise it again before it goes back to the store.
    if (info.si_code <= 0)
      return info.si_pid == getpid() && own->was_cut() && !own->has_explained_a_signal_.exchange(true);
    const char* const address = static_cast<const char*>(info.si_addr);
    if (address < own->memory_ || address >= own->memory_ + own->mapped_bytes_) return false;
    own->give_up();
    return true;
  }

  template <size_t kLevel>
  static void handle(int signal, siginfo_t* info, void* context) {
    const struct sigaction& before = befores[kLevel];
    const int error = errno;
    const bool is_ours = is_of_the_pool(*info);
    errno = error;
    if (is_ours || (before.sa_handler == SIG_IGN && info->si_code <= 0)) return;
    if (before.sa_handler == SIG_DFL || before.sa_handler == SIG_IGN ||
        (before.sa_flags & SA_RESETHAND) != 0) {
      // A fault comes again by itself.
      sigaction(signal, &before, nullptr);
      if (info->si_code <= 0) raise(signal);
    } else if ((before.sa_flags & SA_SIGINFO) != 0) {
      before.sa_sigaction(signal, info, context);
    } else {
      before.sa_handler(signal);
    }
  }

  // For good, as a later handler may pass signals on to this one.
  static void come_first() {
    constexpr std::array<void (*)(int, siginfo_t*, void*), kLevels> kHandlers{handle<0>, handle<1>, handle<2>,
                                                                              handle<3>};
    struct sigaction action {};
    if (sigaction(SIGBUS, nullptr, &action) != 0 || std::ranges::count(kHandlers, action.sa_sigaction) > 0)
      return;
    size_t level = 0;
    while (level < levels_used && befores[level].sa_handler != action.sa_handler) ++level;
    if (level == kLevels) return;
    levels_used = std::max(levels_used, level + 1);
    befores[level] = action;
    action.sa_sigaction = kHandlers[level];
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
    struct sigaction replaced {};
    sigaction(SIGBUS, &action, &replaced);
    // The program has changed it meanwhile.
    if (replaced.sa_handler != befores[level].sa_handler) sigaction(SIGBUS, &replaced, nullptr);
  }
};

void CutGuard::begin(void* memory, size_t mapped_bytes, size_t file_bytes) {
  memory_ = static_cast<char*>(memory);
  mapped_bytes_ = mapped_bytes;
  file_bytes_ = file_bytes;
  BusErrors::guard = this;
  stay_first();
}

void CutGuard::stay_first() const {
  if (BusErrors::guard == this) BusErrors::come_first();
}

void let_bus_errors_in() {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
}

void CutGuard::end() {
  CutGuard* own = this;
  BusErrors::guard.compare_exchange_strong(own, nullptr);
}

void CutGuard::give_up() {
  was_cut_ = true;
  put_zeros_over(memory_, mapped_bytes_);
}

bool CutGuard::was_cut() const {
  if (BusErrors::guard == this) touch(memory_ + file_bytes_ - 1);
  return was_cut_;
}

void put_zeros_over(void* memory, size_t bytes) {
  // Not through mmap(), which ThreadSanitizer would take for a write that races with the writers'.
  syscall(SYS_mmap, memory, bytes, PROT_READ | PROT_WRITE,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

}  // namespace opscope::recorder
