#pragma once

#include <cstdint>
#include <ctime>

namespace opscope {

inline int64_t clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

inline uint64_t read_cycle_counter() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return static_cast<uint64_t>(clock_ns(CLOCK_MONOTONIC_RAW));
#endif
}

// Whether the kernel itself tells the time by the cycle counter.
bool kernel_trusts_cycle_counter();

// One moment on three clocks.
struct ClockPair {
  uint64_t ticks = 0;
  int64_t monotonic_ns = 0;
  int64_t realtime_ns = 0;
};

inline double ns_per_tick(const ClockPair& from, const ClockPair& to) {
  return static_cast<double>(to.monotonic_ns - from.monotonic_ns) /
         static_cast<double>(to.ticks - from.ticks);
}

// What events are timed by: the cycle counter, or else CLOCK_MONOTONIC_RAW.
struct TickClock {
  bool uses_counter = false;

  uint64_t now() const {
    return uses_counter ? read_cycle_counter() : static_cast<uint64_t>(clock_ns(CLOCK_MONOTONIC_RAW));
  }
  ClockPair pair() const;
};

}  // namespace opscope
