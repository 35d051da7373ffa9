#pragma once

#include <algorithm>

#include "model/window.hpp"

namespace opscope {

// The middle of each of some equal parts of a job's time. Each halving keeps the middle of what was kept, so
// ranks that halve by themselves still share the smallest of their samples.
struct TimeSample {
  static constexpr int64_t kStretches = 16;

  Interval whole;
  int halvings = 0;

  int64_t stands_for() const { return int64_t{1} << halvings; }
  int64_t stretch_at(int64_t time_ns) const {
    return std::clamp<int64_t>((time_ns - whole.start_ns) / part_ns(), 0, kStretches - 1);
  }
  bool holds(int64_t time_ns) const {
    const int64_t middle_ns = whole.start_ns + stretch_at(time_ns) * part_ns() + part_ns() / 2;
    return halvings == 0 || std::abs(time_ns - middle_ns) < part_ns() >> (halvings + 1);
  }

 private:
  int64_t part_ns() const { return whole.length_ns() / kStretches + 1; }
};

}  // namespace opscope
