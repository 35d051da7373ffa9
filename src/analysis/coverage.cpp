#include "analysis/coverage.hpp"

#include <algorithm>

namespace opscope {

Coverage::Coverage(std::vector<Interval> intervals) : intervals_(std::move(intervals)) {
  const auto earlier = [](const Interval& a, const Interval& b) { return a.start_ns < b.start_ns; };
  if (!std::is_sorted(intervals_.begin(), intervals_.end(), earlier)) {
    std::sort(intervals_.begin(), intervals_.end(), earlier);
  }
  size_t kept = 0;
  for (const Interval next : intervals_) {
    if (next.end_ns <= next.start_ns) continue;
    if (kept > 0 && next.start_ns <= intervals_[kept - 1].end_ns) {
      intervals_[kept - 1].end_ns = std::max(intervals_[kept - 1].end_ns, next.end_ns);
    } else {
      intervals_[kept++] = next;
    }
  }
  intervals_.resize(kept);
}

int64_t Coverage::total_ns() const {
  int64_t sum_ns = 0;
  for (const Interval& interval : intervals_) sum_ns += interval.end_ns - interval.start_ns;
  return sum_ns;
}

int64_t Coverage::remove(const Coverage& other) {
  if (other.intervals_.empty()) return 0;
  const int64_t before_ns = total_ns();
  std::vector<Interval> left;
  left.reserve(intervals_.size() + 1);
  for (Interval rest : intervals_) {
    for (const Interval& cut : other.touching(rest)) {
      if (cut.start_ns > rest.start_ns) left.push_back({rest.start_ns, cut.start_ns});
      rest.start_ns = cut.end_ns;
    }
    if (rest.start_ns < rest.end_ns) left.push_back(rest);
  }
  intervals_ = std::move(left);
  return before_ns - total_ns();
}

}  // namespace opscope
