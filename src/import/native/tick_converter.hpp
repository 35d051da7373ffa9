#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.hpp"

namespace opscope {

// Turns a recording's ticks into nanoseconds since the epoch. Between clock pairs it follows CLOCK_MONOTONIC,
// so a step of the wall clock moves nothing; the epoch is that of the first pair.
class TickConverter {
 public:
  // With fewer than two usable pairs, a tick is taken for a nanosecond.
  explicit TickConverter(std::vector<ClockPair> pairs);

  bool calibrated() const { return calibrated_; }

  // Never less for more ticks, and always within the limits of the tables. Quickest for ticks near the last.
  int64_t operator()(uint64_t ticks) {
    if (ticks < current_->from_ticks || ticks >= current_->to_ticks) seek(ticks);
    return current_->convert(ticks);
  }

  // Between CLOCK_MONOTONIC and the tables' times.
  int64_t from_monotonic(int64_t time_ns) const;
  int64_t to_monotonic(int64_t time_ns) const;

 private:
  struct Segment {
    uint64_t from_ticks, to_ticks;
    uint64_t origin_ticks;
    int64_t origin_ns;
    int64_t ns_per_tick;  // with 40 bits of fraction

    int64_t convert(uint64_t ticks) const;
  };

  void seek(uint64_t ticks);

  std::vector<Segment> segments_;
  const Segment* current_;
  bool calibrated_;
  ClockPair first_;
};

}  // namespace opscope
