#pragma once

#include <vector>

#include "model/window.hpp"

namespace opscope {

// Finds the intervals that a window touches. It is quick where neighbours in the list lie near each other in
// time, as the parts of a recording do, and right in any order.
class IntervalIndex {
 public:
  IntervalIndex() = default;
  explicit IntervalIndex(std::vector<Interval> intervals);

  // Their places in the list, rising.
  std::vector<uint32_t> touching(Window window) const;

 private:
  static constexpr size_t kFanOut = 16;

  // The first is the list. An interval of any other holds kFanOut of the one before.
  std::vector<std::vector<Interval>> levels_;
};

}  // namespace opscope
