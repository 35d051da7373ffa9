#include "analysis/scopes/ops.hpp"

#include <random>

#include "analysis/made_trace.hpp"

namespace opscope::test {
namespace {

const OpTotals& row(const OpsResult& ops, const std::string& name, ScopeKind kind = ScopeKind::op) {
  return ops.rows.at({name, kind, ""});
}

TEST(Ops, ARecursiveNameCountsOnceInItsTotal) {
  MadeTrace made;
  made.op("call", 0, 100);
  made.op("between", 10, 90);
  made.op("call", 20, 50);
  const OpsResult ops = analyse_ops(made.tables(), GroupBy::name);
  EXPECT_EQ(row(ops, "call").durations.count(), 2);
  EXPECT_EQ(row(ops, "call").total_ns, 100);
  EXPECT_EQ(row(ops, "call").self_ns, 50);
  EXPECT_EQ(row(ops, "between").self_ns, 50);
}

TEST(Ops, SelfTimesSumToTheRootWhateverBoundsAreEqual) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    MadeTrace made;
    const auto fill = [&](const auto& inside, int64_t start_ns, int64_t end_ns, int depth) -> void {
      made.op(std::to_string(random() % 4), start_ns, end_ns);
      if (depth == 0) return;
      const int64_t middle_ns = start_ns + static_cast<int64_t>(random() % (end_ns - start_ns + 1));
      if (random() % 4 != 0) inside(inside, start_ns, middle_ns, depth - 1);
      if (random() % 4 != 0) inside(inside, middle_ns, end_ns, depth - 1);
    };
    fill(fill, 1, 13, 5);
    int64_t sum_ns = 0;
    for (const auto& [key, totals] : analyse_ops(made.tables(), GroupBy::name).rows) {
      ASSERT_GE(totals.self_ns, 0);
      sum_ns += totals.self_ns;
    }
    ASSERT_EQ(sum_ns, 12) << "round " << round;
  }
}

TEST(Ops, DeviceTimeGoesToEveryScopeAboveTheLaunch) {
  MadeTrace made;
  made.op("linear", 0, 20);
  made.op("addmm", 2, 18);
  made.task(30, 37, made.launch(4, 6));
  made.task(40, 43);
  const OpsResult ops = analyse_ops(made.tables(), GroupBy::name);
  EXPECT_EQ(row(ops, "linear").device_ns, 7);
  EXPECT_EQ(row(ops, "linear").self_device_ns, 0);
  EXPECT_EQ(row(ops, "addmm").self_device_ns, 7);
  EXPECT_EQ(ops.device_ns, 10);
  EXPECT_EQ(ops.unlaunched_device_ns, 3);
}

TEST(Ops, AnUnfinishedScopeStaysOutOfCountsAndPercentiles) {
  MadeTrace made;
  made.op("wait", 0, 10);
  made.scope(ScopeKind::op, "wait", 20, 0, {.unfinished = true});
  made.op("inside", 500, 900);
  const OpsResult ops = analyse_ops(made.tables(), GroupBy::name);
  EXPECT_EQ(row(ops, "wait").durations.count(), 1);
  EXPECT_EQ(row(ops, "wait").unfinished, 1);
  EXPECT_EQ(row(ops, "wait").durations.percentiles().max_ns, 10);
  EXPECT_EQ(row(ops, "inside").total_ns, 400);
}

TEST(Ops, PercentilesAreByNearestRank) {
  Durations durations;
  for (int64_t value_ns = 200; value_ns > 0; --value_ns) durations.add(value_ns);
  const auto [min_ns, p50_ns, p90_ns, p99_ns, max_ns] = durations.percentiles();
  EXPECT_EQ((std::vector{min_ns, p50_ns, p90_ns, p99_ns, max_ns}),
            (std::vector<int64_t>{1, 100, 180, 198, 200}));
}

}  // namespace
}  // namespace opscope::test
