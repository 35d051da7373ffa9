#include "analysis/coverage.hpp"

#include <gtest/gtest.h>

#include <random>

namespace opscope::test {
namespace {

constexpr int64_t kEndNs = 100'000;

std::vector<bool> instants_of(std::span<const Interval> intervals) {
  std::vector<bool> is_held(kEndNs + 10);
  for (const Interval range : intervals)
    std::fill(is_held.begin() + range.start_ns, is_held.begin() + range.end_ns, true);
  return is_held;
}

TEST(Coverage, HoldsTheInstantsOfAnyNumberOfSortedRuns) {
  std::mt19937 random(1);
  const auto below = [&](uint32_t limit) { return static_cast<int64_t>(random() % limit); };
  for (const int runs : {0, 1, 2, 3, 5, 8, 13, 255, 256, 257, 400}) {
    std::vector<Interval> given;
    for (int run = 0; run < runs; ++run) {
      for (int64_t start_ns = below(1000); start_ns < kEndNs; start_ns += below(20 * runs))
        given.push_back({start_ns, start_ns + below(10)});
    }
    const Coverage coverage(given);
    const std::vector<bool> wanted = instants_of(given);
    EXPECT_TRUE(instants_of(coverage.intervals()) == wanted) << runs;
    EXPECT_EQ(coverage.total_ns(), std::count(wanted.begin(), wanted.end(), true)) << runs;
  }
}

}  // namespace
}  // namespace opscope::test
