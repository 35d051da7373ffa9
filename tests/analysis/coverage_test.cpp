#include "analysis/coverage.hpp"

#include <gtest/gtest.h>

#include <random>

namespace opscope::test {
namespace {

constexpr int64_t kEndNs = 100'000;

std::vector<bool> instants_of(std::span<const Interval> intervals, size_t count = kEndNs + 10) {
  std::vector<bool> is_held(count);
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

TEST(Coverage, LosesJustTheInstantsThatAreRemoved) {
  std::mt19937 random(2);
  const auto below = [&](uint32_t limit) { return static_cast<int64_t>(random() % limit); };
  const auto some = [&] {
    std::vector<Interval> given;
    for (int64_t time_ns = below(60), count = below(14); count > 0; --count) {
      given.push_back({time_ns, time_ns + 1 + below(random() % 8 == 0 ? 60 : 4)});
      time_ns = given.back().end_ns + below(4);
    }
    return Coverage(given);
  };
  for (int round = 0; round < 300; ++round) {
    Coverage left = some();
    std::vector<bool> wanted = instants_of(left.intervals(), 1000);
    for (int turn = 0; turn < 3; ++turn) {
      const Coverage cuts = some();
      int64_t shared_ns = 0;
      for (const Interval cut : cuts.intervals()) {
        shared_ns += std::count(wanted.begin() + cut.start_ns, wanted.begin() + cut.end_ns, true);
        std::fill(wanted.begin() + cut.start_ns, wanted.begin() + cut.end_ns, false);
      }
      ASSERT_EQ(left.remove(cuts), shared_ns) << round;
      ASSERT_TRUE(instants_of(left.intervals(), 1000) == wanted) << round;
      const std::vector<Interval> kept(left.intervals().begin(), left.intervals().end());
      ASSERT_EQ(Coverage(kept).intervals().size(), kept.size()) << "they are apart and not empty, " << round;
    }
  }
}

}  // namespace
}  // namespace opscope::test
