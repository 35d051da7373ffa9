#include "analysis/devices/devices.hpp"

#include "analysis/made_trace.hpp"

namespace opscope::test {
namespace {

TEST(Devices, OverlapCountsOnceAndDevicesAscend) {
  MadeTrace made;
  made.task(1, 2, ScopeId::none, TaskClass::compute, 7);
  made.task(10, 30);
  made.task(20, 40);
  made.task(35, 60, ScopeId::none, TaskClass::communication);
  made.task(55, 70, ScopeId::none, TaskClass::memory);
  made.task(100, 110);
  const std::vector<DeviceUse> devices = devices_of(made.tables());
  ASSERT_EQ(devices.size(), 2);
  EXPECT_EQ(devices[1].device, 7);
  const DeviceUse& use = devices[0];
  EXPECT_EQ((std::vector{use.span_ns, use.busy_ns, use.idle_ns, use.compute_ns, use.communication_ns,
                         use.memory_ns, use.exposed_communication_ns}),
            (std::vector<int64_t>{100, 70, 30, 40, 25, 15, 20}));
}

TEST(Devices, EveryIdleInstantHasOneCause) {
  MadeTrace made;
  made.task(5, 10, made.launch(1, 2));
  made.scope(ScopeKind::data, "next batch", 8, 40);
  made.scope(ScopeKind::runtime, "synchronise", 40, 47, {.synchronizes = true});
  made.op("slow", 50, 70);
  made.task(63, 80, made.launch(58, 60));
  made.task(91, 100);
  made.on_thread(2);
  made.scope(ScopeKind::data, "prefetch", 0, 100);
  const DeviceUse use = devices_of(made.tables()).at(0);
  EXPECT_EQ(use.idle_ns, 64);
  EXPECT_EQ(use.idle.input_ns, 30);
  EXPECT_EQ(use.idle.sync_ns, 7);
  EXPECT_EQ(use.idle.not_launched_ns, 13);
  EXPECT_EQ(use.idle.queued_ns, 3);
  EXPECT_EQ(use.idle.unknown_ns, 11);
  Names during;
  for (const auto& [scope, idle_ns] : largest(use.idle.host_scopes, 9))
    during.push_back(fmt::format("{} {}", scope.first, idle_ns));
  EXPECT_EQ(during, (Names{"next batch 30", "slow 10"}));
}

TEST(Devices, IdleTimeGoesToTheLastScopeToBegin) {
  MadeTrace made;
  made.task(5, 10, made.launch(1, 2));
  made.op("outer", 10, 110);
  made.op("sticks out", 70, 140);
  made.task(150, 160, made.launch(140, 141));
  Names during;
  for (const auto& [scope, idle_ns] : largest(devices_of(made.tables()).at(0).idle.host_scopes, 9))
    during.push_back(fmt::format("{} {}", scope.first, idle_ns));
  EXPECT_EQ(during, (Names{"sticks out 70", "outer 60"}));
}

TEST(Devices, AHostsQueueAndALongStallAreNoGapsBetweenQueuedTasks) {
  MadeTrace made;
  const ScopeId enqueue = made.launch(1, 2);
  made.task(5, 10, enqueue);
  made.on_thread(2);
  made.op("compile", 10, 900);
  made.builder().add_task({.start_ns = 1000,
                           .end_ns = 2000,
                           .launch = enqueue,
                           .submission = {990, made.builder().thread(1, 2)}});
  made.task(1'002'000, 1'003'000, enqueue);
  const IdleCauses idle = devices_of(made.tables()).at(0).idle;
  EXPECT_EQ((std::vector{idle.not_launched_ns, idle.queued_ns, idle.delayed_ns}),
            (std::vector<int64_t>{980, 10, 1'000'000}));
  EXPECT_EQ(largest(idle.host_scopes, 1).at(0).first.first, "compile");
}

TEST(Devices, ATaskBeforeItsLaunchGivesSkewAndNoNegativeTime) {
  MadeTrace made;
  made.task(1, 10);
  made.task(17, 30, made.launch(20, 25));
  const Tables tables = made.tables();
  EXPECT_EQ(tables.quality.clock_skew_ns, 3);
  const IdleCauses idle = devices_of(tables).at(0).idle;
  EXPECT_EQ(idle.queued_ns, 0);
  EXPECT_EQ(idle.not_launched_ns, 7);
}

}  // namespace
}  // namespace opscope::test
