#include "analysis/durations.hpp"

#include <utility>

namespace opscope {

void Durations::make_room(uint32_t bucket) {
  if (counts.empty()) first_bucket = bucket;
  if (bucket < first_bucket) {
    counts.insert(counts.begin(), first_bucket - bucket, 0);
    first_bucket = bucket;
  }
  counts.resize(std::max<size_t>(counts.size(), bucket - first_bucket + 1));
}

void Durations::tally_values() {
  for (const int64_t duration_ns : std::exchange(values, {})) tally(duration_ns);
}

void Durations::merge(const Durations& other) {
  for (const int64_t duration_ns : other.values) add(duration_ns);
  if (other.counts.empty()) return;
  tally_values();
  make_room(other.first_bucket);
  make_room(other.first_bucket + static_cast<uint32_t>(other.counts.size()) - 1);
  for (size_t at = 0; at < other.counts.size(); ++at)
    counts[other.first_bucket - first_bucket + at] += other.counts[at];
  tallied += other.tallied;
  min_ns = std::min(min_ns, other.min_ns);
  max_ns = std::max(max_ns, other.max_ns);
}

Percentiles Durations::percentiles() const {
  if (count() == 0) return {};
  const auto rank_of = [&](uint64_t percent) { return (count() * percent + 99) / 100 - 1; };
  if (counts.empty()) {
    std::vector<int64_t> sorted = values;
    std::ranges::sort(sorted);
    return {sorted.front(), sorted[rank_of(50)], sorted[rank_of(90)], sorted[rank_of(99)], sorted.back()};
  }
  const auto find = [&](uint64_t percent) {
    size_t at = 0;
    for (uint64_t below = counts[0]; below <= rank_of(percent);) below += counts[++at];
    const size_t bucket = first_bucket + at;
    const size_t shift = std::max<size_t>(bucket >> 7, 1) - 1;
    const uint64_t middle = ((bucket - (shift << 7)) << shift) + (uint64_t{1} << shift) / 2;
    return std::clamp(static_cast<int64_t>(middle), min_ns, max_ns);
  };
  return {min_ns, find(50), find(90), find(99), max_ns};
}

}  // namespace opscope
