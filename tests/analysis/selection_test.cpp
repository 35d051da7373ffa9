#include "analysis/selection.hpp"

#include "analysis/made_trace.hpp"
#include "analysis/summary.hpp"
#include "base/error.hpp"
#include "model/step_label.hpp"

namespace opscope::test {
namespace {

// Three requests, each with an operator whose task runs during the next.
Trace selected(const Selection& selection) {
  MadeTrace made;
  for (int64_t at = 0; at < 3; ++at) {
    const int64_t start_ns = 1000 + 100 * at;
    made.scope(ScopeKind::user, fmt::format("request {}", at), start_ns, start_ns + 90);
    made.scope(ScopeKind::user, "request inside", start_ns + 5, start_ns + 80);
    made.task(start_ns + 110, start_ns + 111 + at, made.op("matmul", start_ns + 10, start_ns + 20));
  }
  Trace trace = made.trace();
  select(trace, selection);
  return trace;
}

Summary summary_of(const Selection& selection) { return summarise(selected(selection)); }

TEST(Selection, OnlyTheOutermostMatchingScopesBecomeSteps) {
  const std::vector<StepSplit> rows = analyse_steps(selected({.step_scope = "request*"}).ranks.at(0)).rows;
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[2].index, 2);
  EXPECT_EQ(rows[2].label, "request *");
  EXPECT_EQ(rows[0].duration_ns, 111);
}

TEST(Selection, ATaskBelongsToTheStepThatLaunchedIt) {
  const Summary summary = summary_of({.steps = NumberRange{1, 2}, .step_scope = "request ?"});
  EXPECT_EQ(summary.ranks.at(0).steps, 1);
  EXPECT_EQ(summary.ranks[0].devices.at(0).busy_ns, 2);
  EXPECT_EQ(summary.ops.rows.at({"matmul", ScopeKind::op, ""}).device_ns, 2);
}

TEST(Selection, TimeCountsFromTheFirstEventAndAdjoiningRangesAddUp) {
  const Summary early = summary_of({.time_ns = NumberRange{0, 210}});
  const Summary late = summary_of({.time_ns = NumberRange{210, INT64_MAX}});
  EXPECT_EQ(early.ops.rows.at({"matmul", ScopeKind::op, ""}).durations.count(), 2);
  EXPECT_EQ(late.ops.rows.at({"matmul", ScopeKind::op, ""}).durations.count(), 1);
  EXPECT_EQ(early.ranks.at(0).devices.at(0).busy_ns, 1);
  EXPECT_EQ(late.ranks.at(0).devices.at(0).busy_ns, 5);
}

TEST(Selection, AScopeHasItsDeviceTimeWheneverTheTasksRan) {
  EXPECT_EQ(summary_of({.time_ns = NumberRange{0, 50}}).ops.rows.at({"matmul", ScopeKind::op, ""}).device_ns,
            1);
}

TEST(Selection, OtherStepsTasksAreNoIdleTimeAndUnlaunchedOnesGoByTheDevice) {
  MadeTrace made;
  made.step(0, 10, {.name = made.builder().intern("ProfilerStep#0")});
  const ScopeId first = made.launch(1, 2);
  made.step(10, 20, {.name = made.builder().intern("ProfilerStep#1")});
  const ScopeId second = made.launch(11, 12);
  made.task(12, 15);
  made.task(15, 30, second);
  made.task(30, 50, first);
  made.task(50, 60);
  made.task(65, 70, second);
  Trace trace = made.trace();
  select(trace, {.steps = NumberRange{1, 2}, .step_scope = "ProfilerStep*"});
  const DeviceUse use = devices_of(trace.ranks[0]).at(0);
  EXPECT_EQ(use.tasks, 3);
  EXPECT_EQ(use.span_ns, 55);
  EXPECT_EQ(use.idle_ns, 5);
}

TEST(Selection, WhatIsNotInTheTraceIsAnError) {
  EXPECT_THROW(summary_of({.ranks = {4}}), Error);
  EXPECT_THROW(summary_of({.step_scope = "nothing*"}), Error);
  EXPECT_THROW(summary_of({.steps = NumberRange{0, 1}}), Error);
}

TEST(Selection, AServersPhasesGetLabelsOfTheirOwn) {
  EXPECT_EQ(step_label("execute_context_2(512)_generation_0(0)"), "prefill");
  EXPECT_EQ(step_label("execute_32_context_0(sq0sk0)_generation_32(sq32sk900)"), "decode");
  EXPECT_EQ(step_label("execute_context_10(64)_generation_3(3)"), "mixed");
  EXPECT_EQ(step_label("execute_context_0(0)_generation_0(0)"), "empty");
  EXPECT_EQ(step_label("step[DECODE bs=32]"), "decode");
  EXPECT_EQ(step_label("batch[bs=32]"), "batch[bs=*]");
  EXPECT_EQ(step_label("execute_model"), "execute_model");
}

}  // namespace
}  // namespace opscope::test
