// Live records of a graph's nodes.

#include <fcntl.h>

#include <future>
#include <thread>

#include "recorder/device_test.hpp"

namespace opscope::test {
namespace {

class Subscriptions : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    graph_.emplace(1, 0, "net", chain({{"a", 1}, {"b \"2\"", 2}}));
  }

  static auto keep_names(Names& names) {
    return [&names](const opscope_node_record& record) { names.emplace_back(record.name); };
  }

  std::optional<Graph> graph_;
};

TEST_F(Subscriptions, ARecordComesLiveWithNoRecording) {
  std::promise<std::string> heard;
  const DeviceTask task = task_now().with_id(1);
  const Subscription subscription(1, [&](const opscope_node_record& record) {
    heard.set_value(fmt::format("{} {} {} {} {}", record.graph_name, record.name, record.type,
                                record.start_ns, record.end_ns));
  });
  EXPECT_TRUE(is_recording_device(0) && !is_recording());
  task.report();
  EXPECT_EQ(heard.get_future().get(), fmt::format("net a Op {} {}", task.start_ticks, task.end_ticks));
  EXPECT_FALSE(std::filesystem::exists(output_));
}

TEST_F(Subscriptions, SeveralShareAGraphBesideAFileAndTheDeviceStopsWithTheLast) {
  const Graph other(2, 0, "other", chain({{"c", 3}}));
  Names early, late;
  Subscription first(1, keep_names(early));
  run_ids({1});
  start();
  Subscription second(1, keep_names(late));
  run_ids({2, 3, 99});
  stop();
  ASSERT_TRUE(first.end());
  run_ids({1});
  EXPECT_EQ(driver_.calls(), Names{"start 0"});
  ASSERT_TRUE(second.end());
  EXPECT_EQ(driver_.calls(), Names{"stop 0"});
  EXPECT_EQ(early, (Names{"a", "b \"2\""}));
  EXPECT_EQ(late, (Names{"b \"2\"", "a"}));
  EXPECT_EQ(nodes_of_tasks(read().tables), (Names{"b \"2\"", "c", "none"}));
}

TEST_F(Subscriptions, NodeScopesServeHostGraphsAndDevicesWithNoIds) {
  const Graph on_host(2, OPSCOPE_HOST, "cpu", {{"add", "Add"}});
  Names of_host, of_device;
  Subscription host(2, keep_names(of_host));
  Subscription device(1, keep_names(of_device));
  { const NodeScope scope{2, 0}; }
  {
    const NodeScope scope{1, 0};
    backend_.report_launch(8);
  }
  task_now().launched_by(8).report();
  ASSERT_TRUE(host.end() && device.end());
  EXPECT_EQ(of_host, Names{"add"});
  EXPECT_EQ(of_device, Names{"a"});
}

TEST_F(Subscriptions, ALaunchIdThatIsUsedAgainAtOnceKeepsItsOwnNode) {
  Names heard, expected;
  Subscription subscription(1, keep_names(heard));
  for (size_t turn = 0; turn < 200; ++turn) {
    const NodeScope scope{1, turn % 2};
    backend_.report_launch(1);
    task_now().launched_by(1).report();
    expected.emplace_back(turn % 2 == 0 ? "a" : "b \"2\"");
  }
  ASSERT_TRUE(subscription.end());
  EXPECT_EQ(heard, expected);
}

TEST_F(Subscriptions, ItFollowsItsGraphToAnotherDevice) {
  open(1);
  Names heard;
  Subscription subscription(1, keep_names(heard));
  graph_.emplace(1, 1, "net", chain({{"moved", 1}}));
  EXPECT_FALSE(is_recording_device(0));
  task_now(1).with_id(1).report();
  ASSERT_TRUE(subscription.end());
  EXPECT_EQ(heard, Names{"moved"});
}

TEST_F(Subscriptions, ADescriptorGetsLinesOfJsonAndStaysOpen) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  Subscription subscription(1, ends[1]);
  const DeviceTask task = task_now().with_id(2);
  task.report();
  ASSERT_TRUE(subscription.end());
  EXPECT_EQ(close(ends[1]), 0);
  char text[400];
  EXPECT_EQ(std::string(text, ::read(ends[0], text, sizeof text)),
            fmt::format(
                R"({{"device":0,"end_ns":{},"graph":1,"graph_name":"net","lost":0,"name":"b \"2\"","node":1,)"
                R"("start_ns":{},"stream":0,"type":"Op"}})"
                "\n",
                task.end_ticks, task.start_ticks));
  EXPECT_EQ(::read(ends[0], text, sizeof text), 0);
  close(ends[0]);
}

TEST_F(Subscriptions, StuckSubscribersLoseCountedRecordsAndHoldUpNobody) {
  constexpr size_t kRecords = 5000;
  int unread[2];
  int closed[2];
  ASSERT_EQ(pipe2(unread, O_CLOEXEC) | pipe(closed), 0);
  close(closed[0]);
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  size_t slow_got = 0;
  std::atomic<size_t> quick_got = 0;
  Subscription slow(
      1, [&](const opscope_node_record&) { released.wait(), ++slow_got; }, 10);
  Subscription full_pipe(1, unread[1]);
  Subscription broken_pipe(1, closed[1]);
  Subscription quick(1, [&](const opscope_node_record&) { ++quick_got; });
  run_ids(std::vector<uint32_t>(kRecords, 1));
  while (quick_got < kRecords) usleep(1000);
  release.set_value();
  ASSERT_TRUE(slow.end() && full_pipe.end() && broken_pipe.end() && quick.end());
  EXPECT_LE(slow_got, 11);
  EXPECT_EQ(slow_got + slow.lost(), kRecords);
  EXPECT_EQ(broken_pipe.lost(), kRecords);
  EXPECT_EQ(quick.lost(), 0);
  std::string text(1 << 20, '\0');
  text.resize(::read(unread[0], text.data(), text.size()));
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n') + full_pipe.lost(), kRecords);
  for (const int fd : {unread[0], unread[1], closed[1]}) close(fd);
}

#ifndef __SANITIZE_THREAD__
TEST_F(Subscriptions, RecordsGoWhereTheyWereSentAfterTheProgramReplacesItsDescriptors) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const std::filesystem::path own = directory_.write("own", "");
  const int mine = ::open(own.c_str(), O_WRONLY);
  const int next = dup(mine);
  close(next);
  Subscription subscription(1, ends[1]);
  for (const int fd : {ends[1], next}) dup2(mine, fd);
  run_ids({1});
  ASSERT_TRUE(subscription.end());
  ASSERT_EQ(file_size(own), 0);
  char first = 0;
  EXPECT_EQ(::read(ends[0], &first, 1), 1);
  EXPECT_EQ(first, '{');
  for (const int fd : {ends[0], ends[1], mine, next}) EXPECT_EQ(close(fd), 0);
}
#endif

TEST_F(Subscriptions, WhatTheBackEndLosesIsLostToSubscribersToo) {
  Subscription subscription(1, [](const opscope_node_record&) {});
  opscope_report_loss(0, 2);
  DeviceTask(0, 0, 0, 0).with_id(1).report();
  ASSERT_TRUE(subscription.end());
  EXPECT_EQ(subscription.lost(), 3);
}

TEST_F(Subscriptions, WrongCallsAreRefusedAndLeaveNothingRunning) {
  const auto nothing = [](const opscope_node_record&) {};
  EXPECT_EQ(Subscription(9, nothing).status().code(), OPSCOPE_ERROR_NOT_FOUND);
  EXPECT_EQ(Subscription(1, 9999).status().code(), OPSCOPE_ERROR_INVALID_ARGUMENT);
  driver_.fails = "start 0";
  EXPECT_EQ(Subscription(1, nothing).status().code(), OPSCOPE_ERROR_BACKEND);
  EXPECT_EQ(opscope_enabled_kinds, 0);
  driver_.fails.clear();
  std::promise<opscope_status> from_inside;
  std::optional<Subscription> self;
  self.emplace(1, [&](const opscope_node_record&) { from_inside.set_value(self->end().code()); });
  run_ids({1});
  EXPECT_EQ(from_inside.get_future().get(), OPSCOPE_ERROR_IN_CALLBACK);
  EXPECT_TRUE(self->end());
}

}  // namespace
}  // namespace opscope::test
