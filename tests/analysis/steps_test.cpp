#include "analysis/steps/step_totals.hpp"

#include <random>

#include "analysis/made_trace.hpp"
#include "analysis/scopes/ops.hpp"

namespace opscope::test {
namespace {

// The parts are compute, communication, memory, runtime, data, host and other.

TEST(Steps, EachInstantGoesToTheFirstPartThatApplies) {
  MadeTrace made;
  made.step(100, 200);
  made.scope(ScopeKind::user, "all", 100, 190);
  made.scope(ScopeKind::data, "wait", 100, 170);
  made.launch(100, 150);
  made.task(100, 135, ScopeId::none, TaskClass::memory);
  made.task(100, 121, ScopeId::none, TaskClass::communication);
  made.task(90, 108);
  made.scope(ScopeKind::python, "collection", 192, 199);
  EXPECT_EQ(analyse_steps(made.tables()).rows.at(0).parts_ns, (PartTimes{8, 13, 14, 15, 20, 20, 10}));
}

TEST(Steps, WithNoDeviceOperatorsAreTheComputeAndInputComesFirst) {
  MadeTrace made;
  made.step(0, 100);
  made.scope(ScopeKind::data, "wait", 0, 30);
  made.op("stack", 10, 20);
  made.scope(ScopeKind::user, "forward", 30, 90);
  made.op("matmul", 35, 60);
  made.on_thread(2);
  made.scope(ScopeKind::communication, "all_reduce", 50, 67, {.asynchronous = true});
  EXPECT_EQ(analyse_steps(made.tables()).rows.at(0).parts_ns, (PartTimes{25, 7, 0, 0, 30, 28, 10}));
}

TEST(Steps, APendingSendOrReceiveCountsOnlyWhileItsThreadWaitsForIt) {
  MadeTrace made;
  made.step(0, 100);
  made.scope(ScopeKind::communication, "gloo:recv", 0, 10, {.asynchronous = true});
  made.scope(ScopeKind::communication, "gloo:recv", 1, 55, {.asynchronous = true});
  made.scope(ScopeKind::user, "work", 10, 50);
  made.scope(ScopeKind::communication, "gloo:send", 51, 97, {.asynchronous = true});
  made.scope(ScopeKind::user, "work", 55, 95);
  EXPECT_EQ(analyse_steps(made.tables()).rows.at(0).parts_ns, (PartTimes{0, 15, 0, 0, 0, 80, 5}));
}

TEST(Steps, HelpersAndOtherThreadsWaitsDoNotCount) {
  MadeTrace made;
  made.step(0, 100);
  made.op("matmul", 0, 10);
  made.on_thread(2);
  made.scope(ScopeKind::data, "prefetch", 0, 100);
  made.on_thread(9, 9);
  made.op("decode", 0, 100);
  made.builder().tables().processes[made.builder().process(9)].role = Process::Role::helper;
  EXPECT_EQ(analyse_steps(made.tables()).rows.at(0).parts_ns, (PartTimes{10, 0, 0, 0, 0, 0, 90}));
}

TEST(Steps, AStepEndsWithItsLastTaskAndTheNextBeginsThere) {
  MadeTrace made;
  made.step(0, 10);
  made.task(8, 25, made.launch(2, 4));
  made.step(10, 20);
  made.step(20, 40);
  const std::vector<StepSplit> rows = analyse_steps(made.tables()).rows;
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0].duration_ns, 25);
  EXPECT_EQ(rows[1].duration_ns, 0);
  EXPECT_EQ(rows[2].start_ns, 25);
  EXPECT_EQ(rows[2].duration_ns, 15);
}

TEST(Steps, TheTwoPointsMakeThreePhases) {
  MadeTrace made;
  made.step(100, 200, {.forward_start_ns = 110, .backward_end_ns = 170});
  const StepPhases phases = analyse_steps(made.tables()).rows.at(0).phases.value();
  EXPECT_EQ(phases.interval_ns, 10);
  EXPECT_EQ(phases.forward_backward_ns, 60);
  EXPECT_EQ(phases.tail_ns, 30);
}

TEST(Steps, PointsComeFromTheNodesWithTheBestReasonAndMarkersAreTheBounds) {
  using Point = Node::Point;
  MadeTrace made;
  made.step(0, 5, {.device_times = StepRow::DeviceTimes{100, 200}});
  Tables& tables = made.builder().tables();
  int64_t start_ns = 100;
  for (const auto& [forward, backward] : {std::pair(Point::by_order, Point::by_order),
                                          {Point::by_role, Point::by_role},
                                          {Point::by_role, Point::by_role},
                                          {Point::no, Point::no},
                                          {Point::by_order, Point::by_order}}) {
    tables.node_tasks.push_back({static_cast<TaskId>(tables.tasks.size()),
                                 tables.nodes.add({.forward_start = forward, .backward_end = backward})});
    made.task(start_ns, start_ns + 15, ScopeId::none,
              forward == Point::no ? TaskClass::communication : TaskClass::compute);
    start_ns += 20;
  }
  Names pieces;
  for (const StepStatistics& label : split_all_steps(made.trace()).totals.statistics()) {
    for (const auto& piece : label.phases) pieces.push_back(fmt::format("{} {}", piece.name, piece.total_ns));
  }
  EXPECT_EQ(pieces, (Names{"interval 20", "forward_backward 35", "tail 45", "task 15"}));
}

TEST(Steps, WarmUpAndUnfinishedStepsStayOutOfTheStatistics) {
  MadeTrace made;
  made.step(0, 1000, {.warmup = true});
  made.step(1000, 1010);
  made.step(1010, 1040);
  made.step(1040, 1060);
  made.step(1060, 0, {.unfinished = true});
  made.op("stuck", 1060, 5000);
  const StepTotals steps = split_all_steps(made.trace()).totals;
  EXPECT_EQ(steps.unfinished.at(0).open_ns, 3940);
  const StepStatistics statistics = steps.statistics().at(0);
  EXPECT_EQ(statistics.steps, 3);
  EXPECT_EQ(statistics.warmup_ns, 1000);
  EXPECT_EQ(statistics.percentiles.p50_ns, 20);
  EXPECT_EQ(statistics.slowest_index, 2);
}

TEST(Steps, ALoneStepIsNotWarmUp) {
  MadeTrace made;
  made.step(0, 10, {.warmup = true});
  EXPECT_FALSE(analyse_steps(made.tables()).rows.at(0).warmup);
}

Tables job_with_collectives(std::mt19937& random) {
  MadeTrace made;
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  if (random() % 3 == 0) made.scope(ScopeKind::user, "main", 0, 21'000);
  for (int64_t start_ns = 1000; start_ns < 20'000; start_ns += 1000) {
    made.on_thread(1);
    made.step(start_ns, start_ns + 900 + up_to(100));
    made.op("aten::linear", start_ns + 10, start_ns + 300);
    made.op("aten::mm", start_ns + 20 + up_to(50), start_ns + 100 + up_to(200));
    made.op("Backward", start_ns + 400, start_ns + 850);
    made.op("c10d::allreduce_", start_ns + 410, start_ns + 420 + up_to(30));
    made.scope(ScopeKind::user, "request", start_ns + up_to(900), start_ns + 900 + up_to(3000),
               {.asynchronous = true});
    made.on_thread(2);
    made.scope(ScopeKind::communication, "all_reduce", start_ns + 450, start_ns + 700 + up_to(150));
  }
  return made.tables();
}

TEST(Steps, WindowsOverWholeTablesAddUpToTheWhole) {
  std::mt19937 random(2);
  for (int round = 0; round < 100; ++round) {
    Tables tables = job_with_collectives(random);
    const StepsResult whole = analyse_steps(tables);
    const OpsResult all_ops = analyse_ops(tables, GroupBy::name);
    StepsResult steps;
    OpsResult ops;
    for (int64_t start_ns = 0; start_ns < 25'000; start_ns = tables.window.end_ns) {
      tables.window = {start_ns, start_ns + 1 + static_cast<int64_t>(random() % 5000)};
      steps.merge(analyse_steps(tables));
      ops.merge(analyse_ops(tables, GroupBy::name));
    }
    ASSERT_EQ(steps.rows.size(), whole.rows.size());
    for (size_t row = 0; row < whole.rows.size(); ++row)
      ASSERT_EQ(steps.rows[row].parts_ns, whole.rows[row].parts_ns) << round;
    for (const auto& [key, totals] : all_ops.rows) {
      ASSERT_EQ(ops.rows.at(key).durations.count(), totals.durations.count()) << round;
      ASSERT_EQ(ops.rows.at(key).self_ns, totals.self_ns) << round;
    }
  }
}

}  // namespace
}  // namespace opscope::test
