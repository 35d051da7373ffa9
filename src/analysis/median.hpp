#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace opscope {

// The value below which `share` of them lie; 0 if there are none.
inline int64_t quantile(std::vector<int64_t> values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

// Of an even number, the lower of the two in the middle.
inline int64_t median(std::vector<int64_t> values) { return quantile(std::move(values), 0.5 - 1e-9); }

// The median of `sorted` without one of its values, `own`. There must be another.
inline int64_t median_of_others(const std::vector<int64_t>& sorted, int64_t own) {
  const size_t middle = (sorted.size() - 1) / 2;
  return sorted[own <= sorted[middle] ? middle + 1 : middle];
}

}  // namespace opscope
