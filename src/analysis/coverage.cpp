#include "analysis/coverage.hpp"

#include <algorithm>
#include <utility>

namespace opscope {

namespace {

// Joins those that touch, in place. It stops, with nothing lost, where they are out of order.
bool join_sorted(std::vector<Interval>& intervals) {
  Interval* kept = intervals.data();
  int64_t from_ns = INT64_MIN, until_ns = INT64_MIN;  // of the last that was kept
  for (const Interval next : intervals) {
    if (next.end_ns <= next.start_ns) continue;
    if (next.start_ns < from_ns) return false;
    if (next.start_ns > until_ns || kept == intervals.data()) {
      from_ns = next.start_ns;
      ++kept;
    }
    until_ns = std::max(until_ns, next.end_ns);
    kept[-1] = {from_ns, until_ns};
  }
  intervals.resize(static_cast<size_t>(kept - intervals.data()));
  return true;
}

// They come thread by thread as a rule, and each thread's are in order.
void sort_by_start(std::span<Interval> intervals) {
  constexpr size_t kMostRuns = 256;
  std::vector<std::span<Interval>::iterator> bounds{intervals.begin()};
  while (bounds.back() != intervals.end()) {
    if (bounds.size() > kMostRuns) {
      std::ranges::sort(intervals, {}, &Interval::start_ns);
      return;
    }
    bounds.push_back(std::ranges::is_sorted_until(bounds.back(), intervals.end(), {}, &Interval::start_ns));
  }
  const size_t runs = bounds.size() - 1;
  for (size_t width = 1; width < runs; width *= 2) {
    for (size_t at = 0; at + width < runs; at += 2 * width)
      std::ranges::inplace_merge(bounds[at], bounds[at + width], bounds[std::min(at + 2 * width, runs)], {},
                                 &Interval::start_ns);
  }
}

}  // namespace

Coverage::Coverage(std::vector<Interval> intervals) : intervals_(std::move(intervals)) {
  if (join_sorted(intervals_)) return;
  sort_by_start(intervals_);
  join_sorted(intervals_);
}

int64_t Coverage::total_ns() const {
  int64_t sum_ns = 0;
  for (const Interval& interval : intervals_) sum_ns += interval.end_ns - interval.start_ns;
  return sum_ns;
}

int64_t Coverage::remove(const Coverage& other) {
  if (intervals_.empty()) return 0;
  const std::span<const Interval> cuts =
      other.touching({intervals_.front().start_ns, intervals_.back().end_ns});
  if (cuts.empty() || (cuts.size() == 1 && touching(cuts.front()).empty())) return 0;
  // One more, as each turn writes before it knows whether to keep that.
  spare_.resize(intervals_.size() + cuts.size() + 1);
  Interval* out = spare_.data();
  int64_t removed_ns = 0, from_ns = INT64_MIN;
  const Interval *own = intervals_.data(), *const no_own = own + intervals_.size();
  const Interval *cut = cuts.data(), *const no_cut = cut + cuts.size();
  // It has no branches, as the two sets interleave in no order that the processor could learn.
  while (own != no_own && cut != no_cut) {
    const int64_t start_ns = std::max(own->start_ns, from_ns), end_ns = own->end_ns;
    const int64_t cut_start_ns = cut->start_ns, cut_end_ns = cut->end_ns;
    out->start_ns = start_ns;
    out->end_ns = std::min(end_ns, cut_start_ns);
    out += start_ns < out->end_ns ? 1 : 0;
    from_ns = std::min(end_ns, cut_end_ns);
    const int64_t both_ns = std::max(start_ns, cut_start_ns);
    removed_ns += std::max(from_ns, both_ns) - both_ns;
    own += end_ns <= cut_end_ns ? 1 : 0;
    cut += cut_end_ns <= end_ns ? 1 : 0;
  }
  for (; own != no_own; ++own) *out++ = {std::max(own->start_ns, from_ns), own->end_ns};
  spare_.resize(static_cast<size_t>(out - spare_.data()));
  intervals_.swap(spare_);
  return removed_ns;
}

}  // namespace opscope
