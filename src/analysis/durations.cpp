#include "analysis/durations.hpp"

#include <algorithm>

namespace opscope {

Percentiles Durations::percentiles() const {
  if (values_.empty()) return {};
  // Each selection leaves only larger values behind it, so the next looks at those alone.
  auto from = values_.begin();
  const auto select = [&](size_t percent) {
    const auto at = values_.begin() + static_cast<ptrdiff_t>((values_.size() * percent + 99) / 100 - 1);
    std::nth_element(from, at, values_.end());
    from = at;
    return *at;
  };
  return {*std::min_element(values_.begin(), values_.end()), select(50), select(90), select(99), select(100)};
}

}  // namespace opscope
