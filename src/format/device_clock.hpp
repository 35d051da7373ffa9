#pragma once

#include <vector>

#include "format/device_records.hpp"

namespace opscope::format {

// Turns a device's ticks into host time, for the reader and for live subscribers.
//
// Each reading bounds the offset between the clocks. While one offset fits all of them it is used, and
// durations stay exactly the device's. Only where none fits is there drift, and the offset then moves in a
// line from one run of agreeing readings to the next.
class DeviceClock {
 public:
  // With no readings, the device's clock is taken for the host's.
  DeviceClock(uint64_t ticks_per_second, std::vector<ClockReading> readings);

  // Within ±2^62.
  int64_t operator()(uint64_t ticks) const {
    return ticks - origin_ticks_ < plain_ticks_
               ? static_cast<int64_t>(ticks - origin_ticks_) + plain_offset_ns_
               : convert(ticks);
  }

  // How far off a converted time may be, at the worst moment at which there is a reading to tell by.
  int64_t error_ns() const { return error_ns_; }

 private:
  struct Knot {
    int64_t device_ns;
    int64_t offset_ns;
  };

  int64_t convert(uint64_t ticks) const;
  int64_t device_ns(uint64_t ticks) const;
  void fit(const std::vector<ClockReading>& readings);
  void measure_error(const std::vector<ClockReading>& readings);

  uint64_t ticks_per_second_;
  uint64_t origin_ticks_ = 0;
  std::vector<Knot> knots_;
  int64_t error_ns_ = 0;
  // For so many ticks from the origin, a conversion is only a sum.
  uint64_t plain_ticks_ = 0;
  int64_t plain_offset_ns_ = 0;
};

}  // namespace opscope::format
