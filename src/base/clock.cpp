#include "base/clock.hpp"

#include "base/file.hpp"

namespace opscope {

bool kernel_trusts_cycle_counter() {
  const auto source = read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64);
  return source == "tsc\n" || source == "arch_sys_counter\n";
}

ClockPair TickClock::pair() const {
  // The thread may be interrupted between the reads, so the tightest of a few tries is kept.
  ClockPair best;
  uint64_t best_width = UINT64_MAX;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = now();
    const int64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC);
    const int64_t realtime_ns = clock_ns(CLOCK_REALTIME);
    const uint64_t width = now() - before;
    if (width < best_width) {
      best_width = width;
      best = {before + width / 2, monotonic_ns, realtime_ns};
    }
  }
  return best;
}

}  // namespace opscope
