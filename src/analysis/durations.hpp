#pragma once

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

// The durations of one row's events.
class Durations {
 public:
  void add(int64_t duration_ns) { values_.push_back(duration_ns); }
  void merge(const Durations& other) {
    values_.insert(values_.end(), other.values_.begin(), other.values_.end());
  }
  uint64_t count() const { return values_.size(); }

  // By nearest rank, so each is a duration that occurred. All are 0 where there is none.
  Percentiles percentiles() const;

 private:
  mutable std::vector<int64_t> values_;  // in no order
};

}  // namespace opscope
