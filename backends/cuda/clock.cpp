#include "clock.hpp"

#include <opscope/opscope.h>
#include <unistd.h>

namespace opscope::cuda {

// The thread may be interrupted in the middle, so the tightest of a few tries is kept.
Clock::Reading Clock::read() const {
  Reading best;
  for (int attempt = 0; attempt < 4; ++attempt) {
    uint64_t ticks = 0;
    const int64_t before_ns = opscope_now_ns();
    if (cupti_.timestamp(&ticks) != CUPTI_SUCCESS) break;
    const int64_t error_ns = (opscope_now_ns() - before_ns + 1) / 2;
    if (error_ns < best.error_ns) best = {ticks, before_ns + error_ns, error_ns};
  }
  return best;
}

double Clock::rate_until(const Reading& now) const {
  return now.ticks > first_.ticks
             ? static_cast<double>(now.ns - first_.ns) / static_cast<double>(now.ticks - first_.ticks)
             : 1;
}

void Clock::follow() {
  constexpr int64_t kMostDriftNs = 1'000'000;
  const std::lock_guard lock(mutex_);
  Reading now = read();
  if (now.ticks == 0) return;
  const int64_t off_ns = std::abs(line_.ns_at(now.ticks) - now.ns);
  // A line that still fits stays, so that tasks in different buffers keep their exact distances.
  if (line_.ticks != 0 && off_ns <= now.error_ns + error_ns_) return;
  if (line_.ticks == 0 || off_ns > kMostDriftNs) {
    first_ = now;
    usleep(1000);
    now = read();
  }
  // The wall clock runs exactly as fast as the host's.
  const double rate = rate_until(now);
  line_ = {now.ticks, now.ns, std::abs(rate - 1) < 0.01 ? 1 : rate};
  error_ns_ = now.error_ns;
}

Clock::Line Clock::line() const {
  const std::lock_guard lock(mutex_);
  return line_;
}

}  // namespace opscope::cuda
