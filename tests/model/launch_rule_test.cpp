#include "base/launch_rule.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace opscope {
namespace {

// -1 for none.
int64_t launch_time_of(const std::vector<int64_t>& times_ns, int64_t start_ns, int64_t most_skew_ns) {
  const auto found =
      launch_of_task(times_ns.begin(), times_ns.end(), start_ns, most_skew_ns, std::identity());
  return found != times_ns.end() ? *found : -1;
}

TEST(LaunchRule, TheLastLaunchBeforeATaskWins) {
  EXPECT_EQ(launch_time_of({100, 200, 300}, 299, kMostLaunchSkewNs), 200);
  EXPECT_EQ(launch_time_of({100, 200, 300}, 300, kMostLaunchSkewNs), 300);
  EXPECT_EQ(launch_time_of({}, 300, kAnyLaunchSkewNs), -1);
}

TEST(LaunchRule, ALaterLaunchWinsOnlyAsFarAsTheClocksMayDiffer) {
  const int64_t late_ns = 100 + kMostLaunchSkewNs;
  EXPECT_EQ(launch_time_of({late_ns, 2 * late_ns}, 100, kMostLaunchSkewNs), late_ns);
  EXPECT_EQ(launch_time_of({late_ns}, 99, kMostLaunchSkewNs), -1);
  EXPECT_EQ(launch_time_of({late_ns}, 99, kAnyLaunchSkewNs), late_ns);
}

}  // namespace
}  // namespace opscope
