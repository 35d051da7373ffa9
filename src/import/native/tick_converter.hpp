#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/clock.hpp"
#include "model/tables.hpp"

namespace opscope {

// Turns a recording's ticks into nanoseconds since the epoch. Between clock pairs it follows CLOCK_MONOTONIC,
// so a step of the wall clock moves nothing; the epoch is that of the first pair.
class TickConverter {
 public:
  static constexpr int kFractionBits = 40;

  struct Segment {
    uint64_t from_ticks, to_ticks;
    uint64_t origin_ticks;
    int64_t origin_ns;
    int64_t ns_per_tick;  // with 40 bits of fraction

    int64_t convert(uint64_t ticks) const {
      return limited(origin_ns +
                     (__int128_t{static_cast<int64_t>(ticks - origin_ticks)} * ns_per_tick >> kFractionBits));
    }
  };

  struct Segments {
    std::vector<Segment> all;
    bool calibrated = false;
    ClockPair first;
  };

  // With fewer than two usable pairs, a tick is taken for a nanosecond.
  static std::shared_ptr<const Segments> fit(std::vector<ClockPair> pairs);
  explicit TickConverter(std::shared_ptr<const Segments> segments)
      : segments_(std::move(segments)), current_(segments_->all.front()) {}

  bool calibrated() const { return segments_->calibrated; }

  // Never less for more ticks, and always within the limits of the tables. Quickest for ticks near the last.
  int64_t operator()(uint64_t ticks) {
    if (ticks < current_.from_ticks || ticks >= current_.to_ticks) seek(ticks);
    return current_.convert(ticks);
  }

  // Between CLOCK_MONOTONIC and the tables' times.
  int64_t from_monotonic(int64_t time_ns) const;
  int64_t to_monotonic(int64_t time_ns) const;

 private:
  static int64_t limited(__int128_t time_ns) {
    return static_cast<int64_t>(std::clamp<__int128_t>(time_ns, 1 - kTimeLimitNs, kTimeLimitNs - 1));
  }
  void seek(uint64_t ticks);

  std::shared_ptr<const Segments> segments_;
  Segment current_;
};

}  // namespace opscope
