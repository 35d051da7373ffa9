#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace opscope {

// Sums of a hostile trace's durations can pass 2^63. They stop there rather than wrap.
inline void accumulate(int64_t& sum, int64_t value) {
  if (__builtin_add_overflow(sum, value, &sum)) sum = INT64_MAX;
}

struct Percentiles {
  int64_t min_ns = 0;
  int64_t p50_ns = 0;
  int64_t p90_ns = 0;
  int64_t p99_ns = 0;
  int64_t max_ns = 0;
};

// The durations of one row's events, in bounded memory. The figures do not depend on the order of adding and
// merging.
struct Durations {
  static constexpr size_t kMostExact = 10'000;

  void add(int64_t duration_ns) {
    if (counts.empty()) return add_exact(duration_ns);
    tally(duration_ns);
  }
  void merge(const Durations& other);
  uint64_t count() const { return counts.empty() ? values.size() : tallied; }

  // By nearest rank, so each is a duration that occurred; of more than kMostExact, within 0.4% of it. The
  // least and the most are always exact. All are 0 where there is none.
  Percentiles percentiles() const;

  std::vector<int64_t> values;   // in no order; empty once there are counts
  std::vector<uint64_t> counts;  // by bucket, from `first_bucket` on
  uint32_t first_bucket = 0;
  uint64_t tallied = 0;
  int64_t min_ns = INT64_MAX, max_ns = 0;

 private:
  // Each power of two has 128 buckets, and each duration below 256 its own.
  static uint32_t bucket_of(int64_t duration_ns) {
    const auto value = static_cast<uint64_t>(std::max<int64_t>(duration_ns, 0));
    const int shift = 56 - __builtin_clzll(value | 128);
    return static_cast<uint32_t>((shift << 7) + (value >> shift));
  }

  void tally(int64_t duration_ns) {
    const uint32_t bucket = bucket_of(duration_ns);
    if (bucket - first_bucket >= counts.size()) make_room(bucket);
    ++counts[bucket - first_bucket];
    ++tallied;
    min_ns = std::min(min_ns, duration_ns);
    max_ns = std::max(max_ns, duration_ns);
  }
  void add_exact(int64_t duration_ns) {
    values.push_back(duration_ns);
    if (values.size() > kMostExact) tally_values();
  }
  void tally_values();
  void make_room(uint32_t bucket);
};

}  // namespace opscope
