#include "analysis/durations.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <span>

namespace opscope::test {
namespace {

using Figures = std::array<int64_t, 5>;

Figures figures_of(const Durations& durations) {
  const Percentiles found = durations.percentiles();
  return {found.min_ns, found.p50_ns, found.p90_ns, found.p99_ns, found.max_ns};
}

Figures by_nearest_rank(std::vector<int64_t> values) {
  std::sort(values.begin(), values.end());
  const auto at = [&](size_t percent) { return values[(values.size() * percent + 99) / 100 - 1]; };
  return {values.front(), at(50), at(90), at(99), values.back()};
}

// From 1 ns to 2 to the power of `most_bits`, with as many in each doubling.
std::vector<int64_t> random_values(size_t count, double most_bits) {
  std::mt19937 random(5);
  std::uniform_real_distribution<double> bits(0, most_bits);
  std::vector<int64_t> values(count);
  for (int64_t& value : values) value = static_cast<int64_t>(std::exp2(bits(random)));
  return values;
}

Durations durations_of(std::span<const int64_t> values) {
  Durations durations;
  for (const int64_t value : values) durations.add(value);
  return durations;
}

TEST(Durations, NoneGivesZeros) {
  EXPECT_EQ(Durations().count(), 0);
  EXPECT_EQ(figures_of(Durations()), Figures());
}

TEST(Durations, EachFigureIsADurationThatOccurred) {
  EXPECT_EQ(figures_of(durations_of(std::vector<int64_t>{40, 10, 30, 20})), (Figures{10, 20, 40, 40, 40}));
}

TEST(Durations, AreExactUpToTenThousand) {
  for (const size_t count : {1, 99, 10'000}) {
    const std::vector<int64_t> values = random_values(count, 40);
    EXPECT_EQ(figures_of(durations_of(values)), by_nearest_rank(values)) << count;
  }
}

TEST(Durations, MoreAreWithinOnePercentInBoundedMemoryAndKeepTheirEnds) {
  for (const size_t count : {10'001, 100'000}) {
    for (const double most_bits : {7, 12, 30, 62}) {
      const std::vector<int64_t> values = random_values(count, most_bits);
      const Durations durations = durations_of(values);
      const Figures found = figures_of(durations);
      const Figures exact = by_nearest_rank(values);
      for (size_t at = 1; at < 4; ++at) EXPECT_LE(std::abs(found[at] - exact[at]), exact[at] / 100);
      EXPECT_EQ(found.front(), exact.front());
      EXPECT_EQ(found.back(), exact.back());
      EXPECT_EQ(durations.count(), count);
      EXPECT_LE(durations.values.capacity() + durations.counts.size(), Durations::kMostExact);
    }
  }
}

TEST(Durations, ManyOfOneValueGiveThatValue) {
  for (const int64_t value : {int64_t{0}, int64_t{1'234'567}, INT64_MAX}) {
    EXPECT_EQ(figures_of(durations_of(std::vector<int64_t>(20'000, value))),
              (Figures{value, value, value, value, value}));
  }
}

TEST(Durations, MergingInEitherOrderEqualsAddingAll) {
  for (const size_t count : {10'000, 12'000, 30'000}) {
    // Sorted, the two parts have no buckets in common.
    std::vector<int64_t> values = random_values(count, 40);
    std::sort(values.begin(), values.end());
    const Figures whole = figures_of(durations_of(values));
    for (const size_t cut : {size_t{0}, size_t{100}, count / 2, count - 100}) {
      const Durations low = durations_of(std::span(values).first(cut));
      const Durations high = durations_of(std::span(values).subspan(cut));
      for (const bool is_low_first : {true, false}) {
        Durations sum = is_low_first ? low : high;
        sum.merge(is_low_first ? high : low);
        EXPECT_EQ(sum.count(), count);
        EXPECT_EQ(figures_of(sum), whole) << count << " cut at " << cut;
      }
    }
  }
}

}  // namespace
}  // namespace opscope::test
