#include "model/interval_index.hpp"

#include <utility>

namespace opscope {

IntervalIndex::IntervalIndex(std::vector<Interval> intervals) {
  levels_.push_back(std::move(intervals));
  while (levels_.back().size() > kFanOut) {
    const std::vector<Interval>& below = levels_.back();
    std::vector<Interval> hulls((below.size() + kFanOut - 1) / kFanOut, {INT64_MAX, INT64_MIN});
    for (size_t at = 0; at < below.size(); ++at) {
      Interval& hull = hulls[at / kFanOut];
      hull = {std::min(hull.start_ns, below[at].start_ns), std::max(hull.end_ns, below[at].end_ns)};
    }
    levels_.push_back(std::move(hulls));
  }
}

std::vector<uint32_t> IntervalIndex::touching(Window window) const {
  if (levels_.empty()) return {};
  std::vector<uint32_t> found{0};
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    for (const uint32_t hull : std::exchange(found, {})) {
      for (size_t at = hull * kFanOut; at < std::min((hull + 1) * kFanOut, level->size()); ++at) {
        if (window.touches((*level)[at])) found.push_back(static_cast<uint32_t>(at));
      }
    }
  }
  return found;
}

}  // namespace opscope
