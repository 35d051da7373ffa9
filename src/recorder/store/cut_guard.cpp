#include "recorder/store/cut_guard.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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
  static inline struct sigaction before {};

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

  static void handle(int signal, siginfo_t* info, void* context) {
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
  static void install() {
    static std::atomic<bool> is_installed = false;
    if (is_installed.exchange(true)) return;
    struct sigaction action {};
    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
    sigaction(SIGBUS, &action, &before);
  }
};

void CutGuard::begin(void* memory, size_t mapped_bytes, size_t file_bytes) {
  memory_ = static_cast<char*>(memory);
  mapped_bytes_ = mapped_bytes;
  file_bytes_ = file_bytes;
}

void CutGuard::handle_bus_errors() {
  BusErrors::install();
  BusErrors::guard = this;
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
