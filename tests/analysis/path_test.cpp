#include "analysis/predict/path.hpp"

#include "made_trace.hpp"

namespace opscope::test {
namespace {

constexpr int64_t kSteps = 200;

// Each step works on the host, and launches one task.
Tables steps_of(const std::function<int64_t(int64_t)>& host_ns,
                const std::function<int64_t(int64_t)>& task_ns) {
  MadeTrace made;
  int64_t now_ns = 0, free_ns = 0;
  for (int64_t step = 0; step < kSteps; ++step) {
    const int64_t start_ns = std::max(free_ns, now_ns + 2000);
    free_ns = start_ns + task_ns(step);
    made.task(start_ns, free_ns, made.launch(now_ns, now_ns + 1000));
    made.op(host_ns(step) > 1'000'000 ? "stall" : "work", now_ns + 1000, now_ns + host_ns(step));
    made.step(now_ns, now_ns + host_ns(step));
    now_ns += host_ns(step);
  }
  return made.tables();
}

PathResult expect_like_the_whole_path(const Tables& tables) {
  const PathResult whole = analyse_path(tables, tables, PathBy::name);
  PathResult estimate = estimate_path(tables, tables);
  EXPECT_EQ(estimate.steps, kSteps);
  for (const auto& [key, row] : whole.rows) {
    EXPECT_NEAR(estimate.rows[key].path_ns, row.path_ns, static_cast<double>(tables.end_ns) / 100)
        << key.first;
  }
  return estimate;
}

TEST(EstimateOfAPath, FollowsFewOfManyLikeSteps) {
  for (const int64_t task_ns : {50'000, 150'000}) {
    const Tables tables = steps_of([](int64_t) { return 100'000; }, [&](int64_t) { return task_ns; });
    EXPECT_GT(expect_like_the_whole_path(tables).unfollowed_steps, kSteps * 3 / 4);
  }
}

TEST(EstimateOfAPath, FollowsAllWhereOneStalls) {
  const Tables tables = steps_of([](int64_t step) { return step == 150 ? 5'000'000 : 100'000; },
                                 [](int64_t) { return 50'000; });
  EXPECT_EQ(expect_like_the_whole_path(tables).unfollowed_steps, 0);
}

TEST(EstimateOfAPath, StaysOnTheHostWhereTheDeviceIsBehindAndNeverWaitedFor) {
  const Tables tables =
      steps_of([](int64_t) { return 100'000; }, [](int64_t step) { return step < 180 ? 101'000 : 50'000; });
  EXPECT_GT(expect_like_the_whole_path(tables).unfollowed_steps, 0);
}

}  // namespace
}  // namespace opscope::test
