#pragma once

#include <algorithm>
#include <bit>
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

  [[gnu::always_inline]] void add(int64_t duration_ns) {
    if (duration_ns >= min_ns && duration_ns <= max_ns) [[likely]] {
      ++counts[bucket_of(duration_ns) - first_bucket];
      return;
    }
    // Where there are counts, `values` has no room.
    if (values.size() == values.capacity() || values.size() == kMostExact) return add_beyond(duration_ns);
    values.emplace_back(int64_t{duration_ns});
  }
  void merge(const Durations& other);
  uint64_t count() const;

  // By nearest rank, so each is a duration that occurred; of more than kMostExact, within 0.4% of it. The
  // least and the most are always exact. All are 0 where there is none.
  Percentiles percentiles() const;

  std::vector<int64_t> values;   // in no order; empty once there are counts
  std::vector<uint64_t> counts;  // by bucket, from `first_bucket` on
  uint32_t first_bucket = 0;
  int64_t min_ns = INT64_MAX, max_ns = 0;  // of those counted

 private:
  // A bucket is a double's exponent and its first 7 bits, so each duration below 256 has its own. It takes
  // none below 0.
  static constexpr int kBitsWithinBucket = 45;
  static uint32_t bucket_of(int64_t duration_ns) {
    return static_cast<uint32_t>(std::bit_cast<uint64_t>(static_cast<double>(duration_ns) + 0.5) >>
                                 kBitsWithinBucket);
  }

  // For one that there is no room for yet.
  void add_beyond(int64_t duration_ns);
  void tally_values();
  void widen(int64_t duration_ns);
};

}  // namespace opscope
