#include "model/interval_index.hpp"

#include <gtest/gtest.h>

#include <random>

namespace opscope {
namespace {

TEST(IntervalIndex, FindsWhatALookAtEachIntervalFinds) {
  std::mt19937_64 random(11);
  const auto below = [&](int64_t limit) {
    return static_cast<int64_t>(random() % static_cast<uint64_t>(limit));
  };
  size_t found = 0;
  for (const int64_t count : {0, 1, 15, 16, 17, 255, 256, 257, 5000}) {
    // Most follow each other. Some are far away, long, or end before they start.
    std::vector<Interval> intervals;
    for (int64_t at = 0; at < count; ++at) {
      const int64_t start_ns = below(50) == 0 ? below(10 * count) : 10 * at + below(20);
      intervals.push_back({start_ns, start_ns + (below(100) == 0 ? below(10 * count) : below(25) - 5)});
    }
    const IntervalIndex index(intervals);
    for (int round = 0; round < 200; ++round) {
      const int64_t start_ns = below(10 * count + 40) - 20;
      const Window window = round == 0 ? Window{} : Window{start_ns, start_ns + below(60)};
      std::vector<uint32_t> expected;
      for (uint32_t at = 0; at < intervals.size(); ++at) {
        if (window.touches(intervals[at])) expected.push_back(at);
      }
      ASSERT_EQ(index.touching(window), expected) << count << " intervals, from " << start_ns;
      found += expected.size();
    }
  }
  EXPECT_GT(found, 10'000);
  EXPECT_TRUE(IntervalIndex().touching({}).empty());
}

}  // namespace
}  // namespace opscope
