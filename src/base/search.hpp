#pragma once

#include <algorithm>
#include <cstddef>

namespace opscope {

// std::partition_point as an index, for any `guess`. It takes a step or two where the answer is beside the
// guess, and else looks further out in growing strides.
template <typename Items, typename IsBefore>
inline size_t partition_near(const Items& items, size_t guess, IsBefore is_before) {
  const auto among = [&](size_t first, size_t last) {
    return static_cast<size_t>(std::partition_point(items.data() + first, items.data() + last, is_before) -
                               items.data());
  };
  const size_t size = items.size();
  guess = std::min(guess, size);
  size_t stride = 1;
  if (guess > 0 && !is_before(items[guess - 1])) {
    for (--guess; guess >= stride && !is_before(items[guess - stride]); stride *= 4) guess -= stride;
    return among(guess >= stride ? guess - stride + 1 : 0, guess);
  }
  for (const size_t last = std::min(guess + 4, size); guess < last; ++guess) {
    if (!is_before(items[guess])) return guess;
  }
  for (stride = 16; guess + stride < size && is_before(items[guess + stride]); stride *= 4)
    guess += stride + 1;
  return among(guess, std::min(guess + stride, size));
}

// Stably, for items that are mostly in order already.
template <typename Items, typename Key>
void put_in_order(Items& items, Key key) {
  const auto rest = std::ranges::is_sorted_until(items, {}, key);
  if (rest == items.end()) return;
  std::ranges::stable_sort(rest, items.end(), {}, key);
  std::ranges::inplace_merge(items, rest, {}, key);
}

// Remembers where a search ended, as most of them come in the order of time. Threads may share one.
class SearchHint {
 public:
  template <typename Items, typename IsBefore>
  size_t partition(const Items& items, IsBefore is_before) const {
    const size_t found = partition_near(items, __atomic_load_n(&last_, __ATOMIC_RELAXED), is_before);
    __atomic_store_n(&last_, found, __ATOMIC_RELAXED);
    return found;
  }

 private:
  mutable size_t last_ = 0;
};

}  // namespace opscope
