#include "recorder/store/cut_guard.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/clock.hpp"

namespace opscope::recorder {

namespace {

// The kernel reads a set of signals there, and says so if it cannot. It then refuses the call's first
// argument.
bool would_fault(const char* eight_bytes) {
  return syscall(SYS_rt_sigprocmask, -1, eight_bytes, nullptr, sizeof(uint64_t)) != 0 && errno == EFAULT;
}

}  // namespace

// The signal's details may be absent, as when the program has put this handler back with signal(). So it also
// asks the pool whether that is cut.
struct BusErrors {
  static inline std::atomic<CutGuard*> guard = nullptr;
  // A handler that the program installs may pass signals on to the one that it found. So the one that goes on
  // top of it is another function, with its own memory of what was there before.
  static constexpr size_t kLevels = 8;
  static inline std::array<struct sigaction, kLevels> befores{};
  static inline size_t levels_used = 0;
  // The signal that a level last passed on. A handler that leaves by longjmp() leaves this behind.
  struct Passing {
    std::atomic<const void*> context, frame;
    std::atomic<int64_t> time_ns;

    bool comes_back(const void* new_context, const void* new_frame) {
      constexpr int64_t kAtOnceNs = 1'000'000;
      const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
      const bool is_same_signal = context.exchange(new_context) == new_context;
      const bool is_deeper = frame.exchange(new_frame) != new_frame;
      return now_ns - time_ns.exchange(now_ns) < kAtOnceNs && is_same_signal && is_deeper;
    }
  };
  static inline std::array<Passing, kLevels> passings{};

  // A cut takes the pages away one by one, and the file may grow again, so its end need not show it.
  static bool is_fault_in(const CutGuard& own, const siginfo_t* info) {
    struct sigaction top {};
    if (sigaction(SIGBUS, nullptr, &top) != 0 || (top.sa_flags & SA_SIGINFO) == 0 || info == nullptr)
      return false;
    const auto offset = reinterpret_cast<uintptr_t>(info->si_addr) - reinterpret_cast<uintptr_t>(own.memory_);
    return info->si_code == BUS_ADRERR && offset < own.mapped_bytes_;
  }

  static bool is_of_the_pool(const siginfo_t* info) {
    // Other threads may have met the cut too, and a handler above this one may raise the signal again.
    constexpr int64_t kEchoNs = 1'000'000'000;
    CutGuard* const own = guard;
    if (own == nullptr) return false;
    const int error = errno;
    if (is_fault_in(*own, info)) own->give_up();
    const bool was_cut = own->was_cut();
    errno = error;
    return was_cut && clock_ns(CLOCK_MONOTONIC) - own->cut_ns_ < kEchoNs;
  }

  template <size_t kLevel>
  static void handle(int /*signal*/, siginfo_t* info, void* context) {
    if (!is_of_the_pool(info)) return pass_on(kLevel, info, context);
    // The kernel has just taken away a handler that the program has not had its use of.
    if ((befores[kLevel].sa_flags & SA_RESETHAND) != 0) sigaction(SIGBUS, &befores[kLevel], nullptr);
  }

  static constexpr auto kHandlers = []<size_t... kLevel>(std::index_sequence<kLevel...>) {
    return std::array{handle<kLevel>...};
  }
  (std::make_index_sequence<kLevels>());

  static void pass_on(size_t level, siginfo_t* info, void* context) {
    // It comes back from a handler that has installed itself again, above this one. That had the level below.
    if (passings[level].comes_back(context, __builtin_frame_address(0)))
      return level > 0 ? pass_on(level - 1, info, context) : end_process(info);
    const struct sigaction& before = befores[level];
    if (before.sa_handler == SIG_DFL) return end_process(info);
    if ((before.sa_flags & SA_SIGINFO) != 0) {
      before.sa_sigaction(SIGBUS, info, context);
    } else {
      before.sa_handler(SIGBUS);
    }
    passings[level].context = nullptr;
  }

  // A fault comes again by itself, and so shows in a core file as it would have.
  static void end_process(const siginfo_t* info) {
    const struct sigaction none {};
    struct sigaction top {};
    sigaction(SIGBUS, &none, &top);
    if ((top.sa_flags & SA_SIGINFO) == 0 || info == nullptr || info->si_code <= 0) raise(SIGBUS);
  }

  // For good, as a later handler may pass signals on to this one. It keeps the flags and the mask that it
  // finds. A signal that is ignored stays so, as other programs inherit that.
  static void come_first() {
    struct sigaction action {};
    if (sigaction(SIGBUS, nullptr, &action) != 0 || action.sa_handler == SIG_IGN ||
        std::ranges::count(kHandlers, action.sa_sigaction) > 0)
      return;
    size_t level = 0;
    while (level < levels_used && befores[level].sa_handler != action.sa_handler) ++level;
    if (level == kLevels) return;
    levels_used = std::max(levels_used, level + 1);
    befores[level] = action;
    if (action.sa_handler == SIG_DFL) action.sa_flags = SA_ONSTACK | SA_RESTART;
    action.sa_flags |= SA_SIGINFO;
    action.sa_sigaction = kHandlers[level];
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
  cut_ns_ = clock_ns(CLOCK_MONOTONIC);
  put_zeros_over(memory_, mapped_bytes_);
}

bool CutGuard::was_cut() {
  if (BusErrors::guard == this && would_fault(memory_ + file_bytes_ - sizeof(uint64_t))) give_up();
  return cut_ns_ != 0;
}

void put_zeros_over(void* memory, size_t bytes) {
  // Not through mmap(), which ThreadSanitizer would take for a write that races with the writers'.
  syscall(SYS_mmap, memory, bytes, PROT_READ | PROT_WRITE,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

}  // namespace opscope::recorder
