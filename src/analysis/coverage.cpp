#include "analysis/coverage.hpp"

#include <algorithm>
#include <utility>

namespace opscope {

namespace {

// Joins those that touch, in place. It stops, with nothing lost, where they are out of order.
bool join_sorted(std::vector<Interval>& intervals) {
  Interval *kept = intervals.data(), *const end = kept + intervals.size();
  int64_t until_ns = INT64_MIN;  // of the last that was kept
  for (; kept != end && kept->start_ns > until_ns && kept->end_ns > kept->start_ns; ++kept)
    until_ns = kept->end_ns;
  int64_t from_ns = kept != intervals.data() ? kept[-1].start_ns : INT64_MIN;
  for (const Interval next : std::span(kept, end)) {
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

int64_t length_of(std::span<const Interval> intervals) {
  int64_t sum_ns = 0;
  for (const Interval& interval : intervals) sum_ns += interval.length_ns();
  return sum_ns;
}

// Neither is empty. `out` has room for both, as each turn writes before it knows whether to keep that. Gives
// the end of what is kept.
Interval* write_difference(std::span<const Interval> all, std::span<const Interval> cuts, Interval* out) {
  const Interval *own = all.data(), *const no_own = own + all.size();
  const Interval *cut = cuts.data(), *const no_cut = cut + cuts.size();
  int64_t from_ns = INT64_MIN;
  // It has no branches, as the two sets interleave in no order that the processor could learn.
  do {
    const int64_t start_ns = std::max(own->start_ns, from_ns), end_ns = std::min(own->end_ns, cut->start_ns);
    *out = {start_ns, end_ns};
    out += start_ns < end_ns ? 1 : 0;
    const ptrdiff_t ends_first = own->end_ns <= cut->end_ns ? 1 : 0;
    from_ns = std::min(own->end_ns, cut->end_ns);
    own += ends_first;
    cut += 1 - ends_first;
  } while (own != no_own && cut != no_cut);
  for (; own != no_own; ++own) *out++ = {std::max(own->start_ns, from_ns), own->end_ns};
  return out;
}

}  // namespace

Coverage::Coverage(std::vector<Interval> intervals) : intervals_(std::move(intervals)) {
  if (join_sorted(intervals_)) return;
  sort_by_start(intervals_);
  join_sorted(intervals_);
}

int64_t Coverage::total_ns() const { return length_of(intervals_); }

int64_t Coverage::cut_into_gaps(std::span<const Interval> cuts) {
  const Interval whole = intervals_.front();
  intervals_.resize(cuts.size() + 1);
  Interval* out = intervals_.data();
  if (whole.start_ns < cuts.front().start_ns) *out++ = {whole.start_ns, cuts.front().start_ns};
  for (size_t at = 1; at < cuts.size(); ++at) *out++ = {cuts[at - 1].end_ns, cuts[at].start_ns};
  if (cuts.back().end_ns < whole.end_ns) *out++ = {cuts.back().end_ns, whole.end_ns};
  intervals_.resize(static_cast<size_t>(out - intervals_.data()));
  return whole.length_ns() - total_ns();
}

int64_t Coverage::shared_ns(const Coverage& other) const {
  if (intervals_.empty()) return 0;
  const std::span<const Interval> others =
      other.touching({intervals_.front().start_ns, intervals_.back().end_ns});
  const Interval *own = intervals_.data(), *const no_own = own + intervals_.size();
  const Interval *its = others.data(), *const no_its = its + others.size();
  int64_t sum_ns = 0;
  while (own != no_own && its != no_its) {
    const int64_t start_ns = std::max(own->start_ns, its->start_ns);
    const bool ends_first = own->end_ns <= its->end_ns;
    sum_ns += std::max(std::min(own->end_ns, its->end_ns), start_ns) - start_ns;
    own += ends_first ? 1 : 0;
    its += ends_first ? 0 : 1;
  }
  return sum_ns;
}

int64_t Coverage::remove(const Coverage& other) {
  if (intervals_.empty()) return 0;
  const std::span<const Interval> cuts =
      other.touching({intervals_.front().start_ns, intervals_.back().end_ns});
  if (cuts.empty()) return 0;
  if (intervals_.size() == 1) return cut_into_gaps(cuts);
  // Only these can lose anything.
  const std::span<const Interval> reached = touching({cuts.front().start_ns, cuts.back().end_ns});
  if (reached.empty()) return 0;
  const auto first = intervals_.begin() + (reached.data() - intervals_.data()),
             end = first + std::ssize(reached);
  if (spare_.size() < reached.size() + cuts.size()) spare_.resize(reached.size() + cuts.size());
  const std::span<const Interval> rest(spare_.data(), write_difference(reached, cuts, spare_.data()));
  const int64_t removed_ns = length_of(reached) - length_of(rest);
  if (reached.size() == intervals_.size()) {
    intervals_.swap(spare_);
    intervals_.resize(rest.size());
  } else {
    intervals_.insert(intervals_.erase(first, end), rest.begin(), rest.end());
  }
  return removed_ns;
}

}  // namespace opscope
