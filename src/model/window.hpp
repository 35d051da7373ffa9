#pragma once

#include <algorithm>
#include <cstdint>

namespace opscope {

struct Interval {
  int64_t start_ns = 0;
  int64_t end_ns = 0;

  int64_t length_ns() const { return end_ns - start_ns; }
};

// `first` is included and `last` is not.
struct NumberRange {
  int64_t first = INT64_MIN;
  int64_t last = INT64_MAX;

  bool holds(int64_t value) const { return value >= first && value < last; }
};

// The time that a piece of a trace answers for. Its start is included and its end is not.
struct Window {
  int64_t start_ns = INT64_MIN;
  int64_t end_ns = INT64_MAX;

  bool is_everything() const { return start_ns == INT64_MIN && end_ns == INT64_MAX; }
  bool holds(int64_t time_ns) const { return time_ns >= start_ns && time_ns < end_ns; }
  // Whether it holds any instant of the range, its end included.
  bool touches(Interval range) const { return range.start_ns < end_ns && range.end_ns >= start_ns; }
  Interval clip(Interval range) const {
    return {std::clamp(range.start_ns, start_ns, end_ns), std::clamp(range.end_ns, start_ns, end_ns)};
  }
};

}  // namespace opscope
