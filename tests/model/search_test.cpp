#include "base/search.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace opscope {
namespace {

TEST(Search, EveryGuessFindsEveryAnswer) {
  for (const size_t size : {0, 1, 2, 5, 21, 200}) {
    std::vector<size_t> items(size);
    std::iota(items.begin(), items.end(), 0);
    for (size_t answer = 0; answer <= size; ++answer) {
      for (size_t guess = 0; guess <= size + 1; ++guess)
        ASSERT_EQ(partition_near(items, guess, [&](size_t item) { return item < answer; }), answer) << guess;
    }
  }
}

}  // namespace
}  // namespace opscope
