#include "analysis/diff/confidence.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <tuple>
#include <vector>

namespace opscope::test {
namespace {

using Values = std::vector<double>;

TEST(Confidence, AFifthIsTrimmedAtEachEndOfSixOrMore) {
  EXPECT_DOUBLE_EQ(trimmed_mean({}), 0);
  EXPECT_DOUBLE_EQ(trimmed_mean(Values{1, 2, 3, 4, 100}), 22);
  EXPECT_DOUBLE_EQ(trimmed_mean(Values{100, 1, 2, 3, 4, 5}), 3.5);
  EXPECT_DOUBLE_EQ(trimmed_mean(Values{1, 2, 3, 4, 5, 6, 7, 8, 900, 1000}), 5.5);
}

TEST(Confidence, MarginsAreThoseOfStudentsTable) {
  const std::tuple<int, double, double> table[] = {
      {1, 0.05, 12.706}, {2, 0.05, 4.303},   {3, 0.05, 3.182},  {5, 0.05, 2.571}, {10, 0.05, 2.228},
      {30, 0.05, 2.042}, {100, 0.05, 1.984}, {1, 0.01, 63.657}, {4, 0.01, 4.604}, {9, 0.001, 4.781}};
  for (const auto& [freedom, chance, t] : table)
    EXPECT_NEAR((Uncertainty{2, freedom}.margin(chance)), 2 * t, 0.001) << freedom << " at " << chance;
}

TEST(Confidence, FewValuesGetWelchsErrorAndFreedom) {
  // The variances are 2.5 and 100, and Welch's formula gives 2.06 degrees.
  const Uncertainty found = uncertainty_apart(Values{1, 2, 3, 4, 5}, Values{10, 20, 30});
  EXPECT_DOUBLE_EQ(found.error, std::sqrt(2.5 / 5 + 100.0 / 3));
  EXPECT_EQ(found.freedom, 2);
}

TEST(Confidence, AnOutlierDoesNotWidenYuensError) {
  // Winsorised, each is 3, 3, 3, 4, 5, 6, 7, 8, 8, 8, whose squares about their mean sum to 42.5.
  const Uncertainty found =
      uncertainty_apart(Values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, Values{1e9, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  EXPECT_DOUBLE_EQ(found.error, std::sqrt(2 * 42.5 / (6 * 5)));
  EXPECT_EQ(found.freedom, 10);
}

TEST(Confidence, ALoneValueVariesAsTheOtherSideDoes) {
  const Uncertainty found = uncertainty_apart(Values{7}, Values{1, 2, 3, 4, 5});
  EXPECT_DOUBLE_EQ(found.error, std::sqrt(2.5 + 2.5 / 5));
  EXPECT_EQ(found.freedom, 4);
}

TEST(Confidence, PairsCancelTheDriftThatTheyShare) {
  const Uncertainty found = uncertainty_paired(Values{100, 500, 300, 900}, Values{101, 502, 303, 906});
  EXPECT_DOUBLE_EQ(found.error, std::sqrt(14.0 / 3 / 4));
  EXPECT_EQ(found.freedom, 3);
}

TEST(Confidence, ValuesThatNeverVaryLeaveNoMargin) {
  const Values same(3, 5.0);
  EXPECT_EQ(uncertainty_apart(same, same).margin(0.05), 0);
  EXPECT_EQ(uncertainty_paired(same, same).margin(0), 0);
}

TEST(Confidence, AboutOneIntervalInTwentyMisses) {
  constexpr int kRounds = 2000;
  std::mt19937 random(1);
  std::lognormal_distribution<double> timing(0, 0.3);
  for (const auto uncertainty : {uncertainty_apart, uncertainty_paired}) {
    for (const size_t runs : {3, 5, 10, 20}) {
      int misses = 0;
      for (int round = 0; round < kRounds; ++round) {
        Values a(runs), b(runs);
        for (size_t run = 0; run < runs; ++run) {
          a[run] = timing(random);
          b[run] = timing(random);
        }
        misses += std::abs(trimmed_mean(b) - trimmed_mean(a)) > uncertainty(a, b).margin(0.05) ? 1 : 0;
      }
      EXPECT_GT(misses, kRounds / 100) << runs;
      EXPECT_LT(misses, kRounds * 7 / 100) << runs;
    }
  }
}

}  // namespace
}  // namespace opscope::test
