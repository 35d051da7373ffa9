#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "format/sketch.hpp"

namespace opscope {

// Launch ids, and perhaps others between them. It has two ranges, as one would hold all ids where they wrap
// around.
class IdRanges {
 public:
  using Range = format::LaunchIds;

  // Whether so many ids seem to lie on both sides of a wrap. Those that only rise may still be sparse.
  static bool may_wrap(const Range& ids, uint64_t count) {
    const uint64_t span = ids.empty() ? 0 : ids.most - ids.least;
    return span > kLeastGap && span / 32 > count && (ids.last != ids.most || span > 1 << 20);
  }

  void add(const Range& later) {
    if (later.empty()) return;
    last_ = later.last;
    std::array<Range, 3> all{ranges_[0], ranges_[1], later};
    size_t count = count_ + 1;
    std::ranges::sort(all, {}, &Range::least);
    const auto gap_after = [&](size_t at) {
      return all[at + 1].least - std::min(all[at].most, all[at + 1].least);
    };
    while (count > 1) {
      const size_t at = count == 3 && gap_after(1) < gap_after(0) ? 1 : 0;
      if (count == 2 && gap_after(0) > kLeastGap) break;
      all[at].add(all[at + 1]);
      all[1] = all[2 - at];
      all[2] = {};
      --count;
    }
    ranges_ = {all[0], all[1]};
    count_ = count;
  }

  // In ascending order.
  std::span<const Range> ranges() const { return {ranges_.data(), count_}; }
  uint64_t last() const { return last_; }
  // The first that meets `ids`, if any does.
  const Range* meeting(const Range& ids) const {
    const auto found = std::ranges::find_if(ranges(), [&](const Range& own) { return own.meets(ids); });
    return found != ranges().end() ? &*found : nullptr;
  }
  bool meets(const IdRanges& other) const {
    return std::ranges::any_of(other.ranges(), [&](const Range& ids) { return meeting(ids) != nullptr; });
  }

 private:
  static constexpr uint64_t kLeastGap = 4096;

  std::array<Range, 2> ranges_;
  size_t count_ = 0;
  uint64_t last_ = 0;
};

}  // namespace opscope
