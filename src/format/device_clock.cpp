#include "format/device_clock.hpp"

#include <algorithm>
#include <map>

namespace opscope::format {
namespace {

using DeviceWide = __int128_t;

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr int64_t kErrorWindowNs = 200'000'000;
// Leaves room to add or subtract two results.
constexpr int64_t kMostNs = (int64_t{1} << 62) - 1;

int64_t bounded(DeviceWide value_ns) {
  return static_cast<int64_t>(std::clamp<DeviceWide>(value_ns, -kMostNs, kMostNs));
}

}  // namespace

DeviceClock::DeviceClock(uint64_t ticks_per_second, std::vector<ClockReading> readings)
    : ticks_per_second_(ticks_per_second != 0 ? ticks_per_second : kSecondNs) {
  std::erase_if(readings, [](const ClockReading& reading) { return reading.after_ns < reading.before_ns; });
  std::ranges::sort(readings, {}, &ClockReading::ticks);
  origin_ticks_ = readings.empty() ? 0 : readings.front().ticks;
  fit(readings);
  measure_error(readings);
  plain_offset_ns_ = knots_.empty() ? 0 : knots_.front().offset_ns;
  if (ticks_per_second_ == kSecondNs && knots_.size() < 2)
    plain_ticks_ = std::min<uint64_t>(kMostNs - std::max<int64_t>(plain_offset_ns_, 0), ~origin_ticks_);
}

int64_t DeviceClock::device_ns(uint64_t ticks) const {
  const DeviceWide elapsed = DeviceWide{ticks} - origin_ticks_;
  return bounded(ticks_per_second_ == kSecondNs ? elapsed : elapsed * kSecondNs / ticks_per_second_);
}

void DeviceClock::fit(const std::vector<ClockReading>& readings) {
  // A reading may come at any moment of its tick.
  const auto tick_ns = static_cast<int64_t>(kSecondNs / ticks_per_second_);
  int64_t first_ns = 0;
  int64_t least_ns = INT64_MAX;
  int64_t most_ns = INT64_MIN;
  for (const ClockReading& reading : readings) {
    const int64_t at_ns = device_ns(reading.ticks);
    const int64_t low_ns = bounded(DeviceWide{reading.before_ns} - at_ns - tick_ns);
    const int64_t high_ns = bounded(DeviceWide{reading.after_ns} - at_ns + 1);
    if (low_ns > most_ns || high_ns < least_ns) {
      if (!knots_.empty() && at_ns == knots_.back().device_ns) continue;
      knots_.emplace_back();
      first_ns = at_ns;
      least_ns = low_ns;
      most_ns = high_ns;
    }
    least_ns = std::max(least_ns, low_ns);
    most_ns = std::min(most_ns, high_ns);
    knots_.back() = {(first_ns + at_ns) / 2, (least_ns + most_ns) / 2};
  }
}

void DeviceClock::measure_error(const std::vector<ClockReading>& readings) {
  std::map<int64_t, int64_t> tightest_by_window;
  for (const ClockReading& reading : readings) {
    const DeviceWide time_ns = (*this)(reading.ticks);
    const int64_t bound_ns = bounded(std::max(time_ns - reading.before_ns, reading.after_ns - time_ns));
    int64_t& tightest_ns =
        tightest_by_window.try_emplace(device_ns(reading.ticks) / kErrorWindowNs, bound_ns).first->second;
    tightest_ns = std::min(tightest_ns, bound_ns);
  }
  for (const auto& [window, bound_ns] : tightest_by_window) error_ns_ = std::max(error_ns_, bound_ns);
}

int64_t DeviceClock::convert(uint64_t ticks) const {
  const int64_t at_ns = device_ns(ticks);
  if (knots_.size() < 2) return bounded(DeviceWide{at_ns} + (knots_.empty() ? 0 : knots_.front().offset_ns));
  const auto next = std::ranges::upper_bound(knots_, at_ns, {}, &Knot::device_ns);
  // Outside the knots, the drift over all of them is the best known.
  const bool inside = next != knots_.begin() && next != knots_.end();
  const Knot& from = inside ? next[-1] : knots_.front();
  const Knot& to = inside ? *next : knots_.back();
  const DeviceWide drift_ns = DeviceWide{to.offset_ns - from.offset_ns} * (at_ns - from.device_ns) /
                              std::max<int64_t>(to.device_ns - from.device_ns, 1);
  return bounded(drift_ns + at_ns + from.offset_ns);
}

}  // namespace opscope::format
