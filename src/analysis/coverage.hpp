#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/search.hpp"
#include "model/window.hpp"

namespace opscope {

// A set of instants. However many of the given intervals hold an instant, it counts once.
class Coverage {
 public:
  Coverage() = default;
  explicit Coverage(std::vector<Interval> intervals);

  // Sorted, apart and not empty.
  std::span<const Interval> intervals() const { return intervals_; }
  std::span<const Interval> touching(Interval range) const {
    const size_t first =
        hint_.partition(intervals_, [&](const Interval& at) { return at.end_ns <= range.start_ns; });
    const std::span<const Interval> rest = intervals().subspan(first);
    return rest.first(
        partition_near(rest, 0, [&](const Interval& at) { return at.start_ns < range.end_ns; }));
  }
  // The first instant from then on, or INT64_MAX.
  int64_t next_ns(int64_t since_ns) const {
    const size_t first =
        hint_.partition(intervals_, [&](const Interval& at) { return at.end_ns <= since_ns; });
    return first < intervals_.size() ? std::max(intervals_[first].start_ns, since_ns) : INT64_MAX;
  }
  int64_t total_ns() const;
  int64_t within_ns(Interval range) const {
    int64_t sum_ns = 0;
    for (const Interval& at : touching(range))
      sum_ns += std::min(at.end_ns, range.end_ns) - std::max(at.start_ns, range.start_ns);
    return sum_ns;
  }

  int64_t shared_ns(const Coverage& other) const;

  void assign(Interval range) { intervals_.assign(range.length_ns() > 0 ? 1 : 0, range); }
  // Takes the instants of `other` out of this set, and gives how many nanoseconds that was.
  int64_t remove(const Coverage& other);

 private:
  // remove(), for a set of one interval that all the cuts touch.
  int64_t cut_into_gaps(std::span<const Interval> cuts);

  std::vector<Interval> intervals_;
  std::vector<Interval> spare_;  // for remove() to write into
  SearchHint hint_;
};

}  // namespace opscope
