#pragma once

#include <algorithm>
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

  struct Rate {
    uint64_t from_ticks, to_ticks;
    uint64_t origin_ticks;
    int64_t origin_ns;
    int64_t ns_per_tick;  // with 40 bits of fraction

    int64_t convert(uint64_t ticks) const {
      return limited(origin_ns + elapsed_ns(ticks - origin_ticks, ns_per_tick));
    }
  };

  // A few milliseconds of one rate, whose ticks fit 32 bits, and whose times take 64 to work out.
  struct Line {
    uint64_t from_ticks = 0, length_ticks = 0;
    int64_t from_ns = 0;
    uint64_t fraction = 0, ns_per_tick = 0;

    bool holds(uint64_t ticks) const { return ticks - from_ticks < length_ticks; }
    int64_t after(uint64_t ticks) const {
      return from_ns + static_cast<int64_t>((fraction + ticks * ns_per_tick) >> kFractionBits);
    }
  };

  struct Rates {
    std::vector<Rate> all;
    bool calibrated = false;
    ClockPair first;
  };

  // With fewer than two usable pairs, a tick is taken for a nanosecond.
  static std::shared_ptr<const Rates> fit(std::vector<ClockPair> pairs);
  explicit TickConverter(std::shared_ptr<const Rates> rates)
      : rates_(std::move(rates)),
        current_(rates_->all.front()),
        epoch_ns_(limited(__int128_t{rates_->first.realtime_ns} - rates_->first.monotonic_ns)) {}

  bool calibrated() const { return rates_->calibrated; }

  // Never less for more ticks, and always within the limits of the tables. Quickest for ticks near the last.
  int64_t operator()(uint64_t ticks) {
    if (ticks < current_.from_ticks || ticks >= current_.to_ticks) seek(ticks);
    return current_.convert(ticks);
  }

  // It may hold no ticks at all.
  Line line_from(uint64_t ticks);

  // Between CLOCK_MONOTONIC and the tables' times.
  int64_t from_monotonic(int64_t time_ns) const {
    // Both are then within half the limit.
    if ((static_cast<uint64_t>(time_ns | epoch_ns_) >> 61) == 0) [[likely]]
      return time_ns + epoch_ns_;
    int64_t sum_ns = 0;
    if (__builtin_add_overflow(time_ns, epoch_ns_, &sum_ns)) [[unlikely]]
      sum_ns = time_ns;
    return std::clamp(sum_ns, 1 - kTimeLimitNs, kTimeLimitNs - 1);
  }
  int64_t to_monotonic(int64_t time_ns) const { return limited(__int128_t{time_ns} - epoch_ns_); }

 private:
  static __int128_t elapsed_ns(uint64_t ticks, int64_t ns_per_tick) {
    return __int128_t{static_cast<int64_t>(ticks)} * ns_per_tick >> kFractionBits;
  }
  static int64_t limited(__int128_t time_ns) {
    if (static_cast<__uint128_t>(time_ns + (kTimeLimitNs - 1)) < 2 * uint64_t{kTimeLimitNs} - 1) [[likely]]
      return static_cast<int64_t>(time_ns);
    return time_ns < 0 ? 1 - kTimeLimitNs : kTimeLimitNs - 1;
  }
  void seek(uint64_t ticks);

  std::shared_ptr<const Rates> rates_;
  Rate current_;
  int64_t epoch_ns_;
};

}  // namespace opscope
