#include "analysis/durations.hpp"

#include <numeric>
#include <utility>

namespace opscope {

void Durations::widen(int64_t duration_ns) {
  min_ns = std::min(min_ns, duration_ns);
  max_ns = std::max(max_ns, duration_ns);
  const uint32_t bucket = bucket_of(duration_ns);
  if (counts.empty()) first_bucket = bucket;
  if (bucket < first_bucket) {
    counts.insert(counts.begin(), first_bucket - bucket, 0);
    first_bucket = bucket;
  }
  counts.resize(std::max<size_t>(counts.size(), bucket - first_bucket + 1));
}

void Durations::tally_values() {
  if (values.capacity() == 0) return;
  int64_t least_ns = INT64_MAX, most_ns = 0;
  for (int64_t& duration_ns : values) {
    duration_ns = std::max<int64_t>(duration_ns, 0);
    least_ns = std::min(least_ns, duration_ns);
    most_ns = std::max(most_ns, duration_ns);
  }
  if (!values.empty()) {
    widen(least_ns);
    widen(most_ns);
  }
  for (const int64_t duration_ns : values) ++counts[bucket_of(duration_ns) - first_bucket];
  values = std::vector<int64_t>();
}

void Durations::add_beyond(int64_t duration_ns) {
  if (counts.empty() && values.size() < kMostExact) {
    values.reserve(std::clamp<size_t>(values.size() * (values.size() < 512 ? 8 : 2), 1, kMostExact));
    return values.push_back(duration_ns);
  }
  tally_values();
  duration_ns = std::max<int64_t>(duration_ns, 0);
  widen(duration_ns);
  ++counts[bucket_of(duration_ns) - first_bucket];
}

uint64_t Durations::count() const {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{values.size()});
}

void Durations::merge(const Durations& other) {
  if (counts.empty() && values.size() + other.values.size() <= kMostExact) {
    values.insert(values.end(), other.values.begin(), other.values.end());
  } else {
    for (const int64_t duration_ns : other.values) add(duration_ns);
  }
  if (other.counts.empty()) return;
  tally_values();
  widen(other.min_ns);
  widen(other.max_ns);
  for (size_t at = 0; at < other.counts.size(); ++at)
    counts[other.first_bucket - first_bucket + at] += other.counts[at];
}

Percentiles Durations::percentiles() const {
  const uint64_t all = count();
  if (all == 0) return {};
  const auto rank_of = [&](uint64_t percent) { return (all * percent + 99) / 100 - 1; };
  if (counts.empty()) {
    std::vector<int64_t> rest = values;
    auto first = rest.begin();
    // In ascending order, so that each need look only at those above the one before.
    const auto select = [&](uint64_t percent) {
      const auto wanted = rest.begin() + static_cast<ptrdiff_t>(rank_of(percent));
      std::nth_element(std::exchange(first, wanted), wanted, rest.end());
      return *wanted;
    };
    return {std::ranges::min(values), select(50), select(90), select(99), select(100)};
  }
  const auto find = [&](uint64_t percent) {
    size_t at = 0;
    for (uint64_t below = counts[0]; below <= rank_of(percent);) below += counts[++at];
    const uint64_t middle = (2 * (first_bucket + at) + 1) << (kBitsWithinBucket - 1);
    const auto middle_ns = std::bit_cast<double>(middle);
    return middle_ns < 0x1p63 ? std::clamp(static_cast<int64_t>(middle_ns), min_ns, max_ns) : max_ns;
  };
  return {min_ns, find(50), find(90), find(99), max_ns};
}

}  // namespace opscope
