#pragma once

#include <cmath>
#include <mutex>

#include "libraries.hpp"

namespace opscope::cuda {

// Turns CUPTI's timestamps into the host's nanoseconds. opscope gives CUPTI no clock of its own, as there is
// one for the whole process and other profilers rely on it. So it is the wall clock at first, and PyTorch's
// cycle counter once torch.profiler has run.
class Clock {
 public:
  struct Line {
    uint64_t ticks = 0;
    int64_t ns = 0;
    double ns_per_tick = 1;

    // A timestamp of some other clock gives a time that is years off.
    int64_t ns_at(uint64_t timestamp) const {
      const auto elapsed_ns = static_cast<double>(static_cast<int64_t>(timestamp - ticks)) * ns_per_tick;
      return std::abs(elapsed_ns) < 1e18 ? ns + static_cast<int64_t>(elapsed_ns) : 0;
    }
  };

  explicit Clock(const Cupti& cupti) : cupti_(cupti) {}

  // Before records are made or read. It takes a millisecond if the clock is new, or has been set.
  void follow();
  Line line() const;

 private:
  struct Reading {
    uint64_t ticks = 0;
    int64_t ns = 0, error_ns = INT64_MAX;
  };

  Reading read() const;
  double rate_until(const Reading& now) const;

  const Cupti& cupti_;
  mutable std::mutex mutex_;
  Reading first_;  // of this clock
  Line line_;
  int64_t error_ns_ = 0;  // of the reading that the line goes through
};

}  // namespace opscope::cuda
