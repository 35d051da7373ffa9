// Back ends: their commands, their clocks and what they report.

#include <random>
#include <thread>

#include "recorder/device_test.hpp"

namespace opscope::test {
namespace {

using Backends = DeviceTest;

TEST_F(Backends, ADeviceRunsWhileAnyClientWantsIt) {
  open(1);
  Client first(options_);
  const Client second;
  ASSERT_TRUE(first.start({{}, {0, 1}}) && second.start({{}, {1}}) && second.start({{}, {1}}));
  EXPECT_EQ(driver_.calls(), (Names{"start 0", "start 1"}));
  EXPECT_EQ(second.stop({{}, {0}}).code(), OPSCOPE_ERROR_NOT_STARTED);
  ASSERT_TRUE(first.finalize() && second.stop({{}, {1}}));
  EXPECT_EQ(driver_.calls(), Names{"stop 0"});
  EXPECT_TRUE(is_recording_device(1) && !is_recording_device(0));
  EXPECT_EQ(task_now(0).report().code(), OPSCOPE_ERROR_NOT_STARTED);
  ASSERT_TRUE(second.stop({{}, {1}}));
  EXPECT_EQ(driver_.calls(), Names{"stop 1"});
}

TEST_F(Backends, AStartThatFailsOnTheThirdDeviceLeavesNoneRunning) {
  for (int32_t device = 1; device < 4; ++device) open(device);
  const Client client(options_);
  driver_.fails = "start 2";
  EXPECT_EQ(client.start(Selection::both()).code(), OPSCOPE_ERROR_BACKEND);
  EXPECT_TRUE(last_error_has("'scripted' cannot start device 2: out of buffers"));
  EXPECT_EQ(driver_.calls(), (Names{"start 0", "start 1", "start 2", "stop 0", "stop 1"}));
  EXPECT_FALSE(is_recording() || is_recording_device(0));
  EXPECT_EQ(client.stop(Selection::both()).code(), OPSCOPE_ERROR_NOT_STARTED);
  EXPECT_TRUE(client.start({{}, {0, 3}}));
}

TEST_F(Backends, AStopOrAWaitThatFailsIsToldAndLosesNothing) {
  open(1);
  start();
  task_now().report();
  driver_.fails = "synchronize 0";
  EXPECT_EQ(synchronize().code(), OPSCOPE_ERROR_BACKEND);
  driver_.fails = "stop 0";
  EXPECT_EQ(finalize(), OPSCOPE_ERROR_BACKEND);
  EXPECT_EQ(driver_.calls(),
            (Names{"start 0", "start 1", "synchronize 0", "synchronize 1", "stop 0", "stop 1"}));
  const Tables tables = read().tables;
  EXPECT_TRUE(tables.quality.complete);
  EXPECT_EQ(tables.tasks.size(), 1);
}

TEST_F(Backends, PresetsAndDevicesThatOpenLater) {
  const Client client(options_);
  ASSERT_TRUE(client.start(Selection::host()));
  EXPECT_TRUE(is_recording(Kind::op) && !is_recording_device(0));
  ASSERT_TRUE(client.stop(Selection::host()) && client.start(Selection::device()));
  for (int32_t device = 1; device < OPSCOPE_DEVICE_LIMIT; ++device) open(device);
  EXPECT_TRUE(!is_recording(Kind::op) && is_recording_device(0) && is_recording_device(255));
  int32_t next = OPSCOPE_NEXT_DEVICE;
  EXPECT_EQ(backend_.open_device(next, "one more").code(), OPSCOPE_ERROR_LIMIT);
}

TEST_F(Backends, BadCallsGetAStatusAndAMessage) {
  start();
  const auto refused = [](Status status, opscope_status code, std::string_view words) {
    EXPECT_STREQ(status.name(), opscope_status_name(code)) << words;
    EXPECT_TRUE(last_error_has(words)) << opscope_last_error();
  };
  constexpr auto kInvalid = OPSCOPE_ERROR_INVALID_ARGUMENT;
  const Client client;
  refused(client.start({{}, {0, 0}}), kInvalid, "device 0 twice");
  refused(client.start({{}, {9}}), OPSCOPE_ERROR_NOT_FOUND, "device 9");
  refused(client.start({{}, {-1}}), OPSCOPE_ERROR_NOT_FOUND, "device -1");
  opscope_selection selection{sizeof selection, 0, nullptr, 3};
  refused(opscope_start(client_, &selection), kInvalid, "`devices` is null");
  selection.struct_size = 8;
  refused(opscope_start(client_, &selection), kInvalid, "sizeof(opscope_selection)");
  int32_t number = 0;
  refused(backend_.open_device(number, "again"), OPSCOPE_ERROR_ALREADY_EXISTS, "device 0");
  refused(Backend("scripted", driver_).status(), OPSCOPE_ERROR_ALREADY_EXISTS, "'scripted'");
  refused(opscope_reset_device(1000), OPSCOPE_ERROR_NOT_FOUND, "device 1000");
  refused(opscope_remove_backend({999}), OPSCOPE_ERROR_NOT_FOUND, "no back end");
  refused(opscope_load_backend("/nowhere.so"), OPSCOPE_ERROR_NOT_FOUND, "/nowhere.so");
  refused(opscope_load_backend("libm.so.6"), OPSCOPE_ERROR_NOT_FOUND, "opscope_backend_main");
  refused(task_now(7).report(), OPSCOPE_ERROR_NOT_FOUND, "device 7");
  DeviceTask task = task_now();
  task.counter_count = 2;
  refused(task.report(), kInvalid, "`counters`");
  task.struct_size = 16;
  refused(task.report(), kInvalid, "sizeof(opscope_task)");
  refused(opscope_report_clock(0, 5, 10, 9), kInvalid, "earlier");
  refused(opscope_report_data(0, "", "x", 1), kInvalid, "tag");
  for (const auto call : std::initializer_list<opscope_status (*)()>{
           [] { return opscope_report_task(nullptr); }, [] { return opscope_add_backend(nullptr, nullptr); },
           [] { return opscope_open_device(nullptr, nullptr); },
           [] { return opscope_init(nullptr, nullptr); }, [] { return opscope_finalize(nullptr); },
           [] { return opscope_describe_graph(nullptr); },
           [] { return opscope_subscribe(0, nullptr, nullptr); },
           [] { return opscope_unsubscribe(nullptr, nullptr); },
           [] { return opscope_add_reporter(nullptr, nullptr); },
           [] { return opscope_add_listener(nullptr, nullptr); },
           [] { return opscope_get_option(nullptr, nullptr, 0, nullptr); },
           [] { return opscope_graph_device(0, nullptr); },
           [] { return opscope_register_kind("x", nullptr); },
           [] { return opscope_report_data(0, "t", nullptr, 1); }}) {
    refused(call(), kInvalid, "null");
  }
  EXPECT_TRUE(task_now().report());
}

TEST_F(Backends, TasksFromAnyThreadInAnyOrderFindTheirLaunches) {
  options_.on_full = "wait";
  constexpr uint64_t kTasks = 6000;
  const Tables tables = record([&] {
    std::vector<DeviceTask> tasks;
    for (uint64_t at = 0; at < kTasks; ++at) {
      const Scope scope{Kind::op, std::to_string(at)};
      // The ids wrap around.
      backend_.report_launch(at % 256 + 1);
      usleep(at % 256 == 0 ? 2000 : 0);
      tasks.push_back(task_now().launched_by(at % 256 + 1));
      tasks.back().bytes = at + 1;
    }
    std::shuffle(tasks.begin(), tasks.end(), std::mt19937(1));
    std::vector<std::jthread> threads(3);
    for (size_t first = 0; first < threads.size(); ++first) {
      threads[first] = std::jthread([&, first] {
        for (size_t at = first; at < kTasks; at += 3) tasks[at].report();
      });
    }
  });
  ASSERT_EQ(tables.tasks.size(), kTasks);
  for (const TaskId id : tables.tasks.ids()) {
    ASSERT_EQ(name_of(tables, tables.tasks.launch[id]), std::to_string(tables.tasks.bytes[id] - 1));
  }
}

TEST_F(Backends, OffsetAndDriftAreCorrectedAndTheRestIsStated) {
  // 50 MHz on paper, 200 ppm fast in fact, and far from the host's zero.
  open(1, 50'000'000);
  const int64_t base_ns = now_ns();
  const auto ticks_at = [](int64_t after_ns) {
    return (uint64_t{1} << 63) + static_cast<uint64_t>(after_ns + after_ns / 5000) / 20;
  };
  std::mt19937 random(4);
  const Tables tables = record([&] {
    DeviceTask(0, 0, base_ns, base_ns + 1).report();
    for (int64_t after_ns = 0; after_ns <= 10'000'000'000; after_ns += 100'000'000) {
      const auto jitter_ns = [&] { return static_cast<int64_t>(random() % 2000); };
      opscope_report_clock(1, ticks_at(after_ns), base_ns + after_ns - jitter_ns(),
                           base_ns + after_ns + jitter_ns());
    }
    for (int64_t second = 1; second <= 10; ++second) {
      DeviceTask(1, 0, ticks_at(second * 970'000'000), ticks_at(second * 970'000'000 + 50'000'000)).report();
    }
  });
  const int64_t error_ns = tables.quality.clock_error_ns;
  EXPECT_GT(error_ns, 100);
  EXPECT_LT(error_ns, 3000);
  for (size_t second = 1; second <= 10; ++second) {
    const auto id = static_cast<TaskId>(second);
    EXPECT_NEAR(tables.tasks.start_ns[id] - tables.tasks.start_ns.front(), second * 970'000'000, error_ns);
    EXPECT_NEAR(tables.tasks.duration_ns(id), 50'000'000, error_ns);
  }
}

TEST_F(Backends, AClockThatOpscopeReadsIsTiedAfreshAfterAReset) {
  struct ClockDriver : DeviceDriver {
    bool reads_clock() const override { return true; }
    const char* read_clock(int32_t /*device*/, uint64_t& ticks) override {
      ticks = static_cast<uint64_t>(now_ns() - zero_ns);
      return nullptr;
    }
    std::atomic<int64_t> zero_ns = 0;
  } driver;
  const Backend backend("clocked", driver);
  const Tables tables = record([&] {
    for (const char* name : {"first", "second"}) {
      driver.zero_ns = now_ns() - 1000;
      int32_t device = 5;
      ASSERT_TRUE(backend.open_device(device, "clocked"));
      usleep(20'000);
      const Scope scope{name};
      const auto ticks = static_cast<uint64_t>(now_ns() - driver.zero_ns);
      DeviceTask(5, 0, ticks, ticks + 777).report();
      ASSERT_EQ(opscope_reset_device(5), OPSCOPE_OK);
    }
  });
  for (const TaskId id : tables.tasks.ids()) {
    const ScopeRow around = tables.scopes.row(static_cast<ScopeId>(id));
    EXPECT_GT(tables.tasks.start_ns[id], around.start_ns - 1'000'000);
    EXPECT_LT(tables.tasks.start_ns[id], around.end_ns + 1'000'000);
    EXPECT_NEAR(tables.tasks.duration_ns(id), 777, 1);
  }
  EXPECT_EQ(tables.tasks.size(), 2);
}

TEST_F(Backends, CountersLossesAndDataReachTheTraceAndAReporter) {
  std::string large(100'000, '\0');
  std::generate(large.begin(), large.end(),
                [random = std::mt19937(2)]() mutable { return static_cast<char>(random()); });
  Names heard;
  Reporter reporter(
      [&](const opscope_task& task) {
        heard.push_back(fmt::format("task {}", task.counter_count));
        EXPECT_EQ(synchronize().code(), OPSCOPE_ERROR_IN_CALLBACK);
      },
      [&](int32_t, uint64_t count) { heard.push_back(fmt::format("loss {}", count)); },
      [&](int32_t, std::string_view tag, std::string_view bytes) {
        heard.push_back(fmt::format("{} {}", tag, bytes.size()));
      });
  const Tables tables = record([&] {
    const opscope_task_counter counters[] = {{"mac_ratio", 0.5}, {"cycles", 900}};
    DeviceTask task = task_now().named("matmul");
    task.counters = counters;
    task.counter_count = 2;
    task.report();
    opscope_report_loss(0, 7);
    opscope_report_data(0, "hwts", large.data(), large.size());
    ASSERT_TRUE(reporter.remove());
    opscope_report_data(0, "empty", nullptr, 0);
    DeviceTask(0, 0, 0, 0).report();
  });
  EXPECT_EQ(heard, (Names{"task 2", "loss 7", "hwts 100000"}));
  EXPECT_EQ(tables.strings[tables.tasks.name.at(0)], "matmul");
  EXPECT_EQ(tables.strings[tables.task_counters.at(1).name], "cycles");
  EXPECT_EQ(tables.task_counters.at(1).value, 900);
  ASSERT_EQ(tables.data.size(), 2);
  EXPECT_TRUE(tables.data[0].bytes == large);
  Names lost = losses(tables.quality);
  std::sort(lost.begin(), lost.end());
  EXPECT_EQ(lost, (Names{"lost-by-backend 7", "untimed-task 1"}));
}

TEST_F(Backends, TasksThatFindThePoolFullAreCounted) {
  options_.pool_size = "32KB";
  const Tables tables = record([] {
    for (int at = 0; at < 100'000; ++at) DeviceTask(0, 0, 5, 9).report();
  });
  EXPECT_GT(tables.quality.dropped(), 0);
  EXPECT_EQ(tables.tasks.size() + tables.quality.dropped(), 100'000);
}

TEST_F(Backends, AListenerHearsDevicesOpenAndReset) {
  Names heard;
  const Listener listener([&](const opscope_notice& notice) {
    heard.push_back(
        fmt::format("{} {}", notice.type == OPSCOPE_NOTICE_DEVICE_OPEN ? "open" : "reset", notice.device));
  });
  open(OPSCOPE_NEXT_DEVICE);
  ASSERT_EQ(opscope_reset_device(0), OPSCOPE_OK);
  ASSERT_TRUE(backend_.remove());
  EXPECT_EQ(heard, (Names{"open 0", "open 1", "reset 0", "reset 1"}));
}

TEST_F(Backends, ATaskDoesNotTakeALaunchThatCameLongAfterIt) {
  const Tables tables = record([&] {
    task_now().launched_by(1).report();
    usleep(5000);
    OPSCOPE_SCOPE("later");
    backend_.report_launch(1);
  });
  EXPECT_EQ(launches(tables), Names{"(unnamed task) <- none"});
}

TEST_F(Backends, ALaterClientSetsOnlyTheOptionsThatNobodyHas) {
  options_.json = R"({"fp_point": "first"})";
  start();
  Options later;
  later.json = R"({"fp_point": "second", "aic_metrics": "Memory", "pool_size": "1MB"})";
  const Client client(later);
  EXPECT_EQ((Names{option("fp_point"), option("task_counters"), option("pool_size")}),
            (Names{"first", "Memory", "16MB"}));
}

TEST_F(Backends, FlushesGoOnDuringAWaitWhichMayGiveNoCommand) {
  struct WaitingDriver : DeviceDriver {
    void flush(int32_t /*device*/) override { ++flushes; }
    const char* synchronize(int32_t device) override {
      for (const int before = flushes; flushes < before + 2;) usleep(1000);
      return opscope_reset_device(device) == OPSCOPE_ERROR_IN_CALLBACK ? nullptr : "it was let through";
    }
    std::atomic<int> flushes = 0;
  } driver;
  const Backend backend("waiting", driver);
  int32_t device = OPSCOPE_NEXT_DEVICE;
  ASSERT_TRUE(backend.open_device(device, "waiting"));
  start();
  EXPECT_TRUE(synchronize()) << opscope_last_error();
  // It has no markers, and a begin that fails leaves no step open.
  EXPECT_EQ(opscope_stream_step(device, nullptr, 0, OPSCOPE_STEP_BEGIN), OPSCOPE_ERROR_BACKEND);
  EXPECT_EQ(opscope_stream_step(device, nullptr, 0, OPSCOPE_STEP_END), OPSCOPE_ERROR_MISMATCH);
}

TEST_F(Backends, AtExitDevicesStopBeforeTheProgramsHandlersHoweverManyThereAre) {
  static ScriptedDriver* watched = nullptr;
  EXPECT_EQ(in_child([&] {
              start();
              const Backend own("own", driver_);
              for (int32_t device = 1; device < 100; ++device) own.open_device(device, "own");
              watched = &driver_;
              std::atexit([] { _exit(watched->calls().back() == "stop 99" ? 0 : 1); });
              std::exit(2);
            }),
            0);
}

TEST_F(Backends, AForkedChildRecordsItsHostAndLeavesTheDevicesAlone) {
  start();
  const Graph graph(1, 0, "net", chain({{"a", 1}}));
  EXPECT_EQ(in_child([&] {
              EXPECT_TRUE(is_recording() && !is_recording_device(0));
              EXPECT_EQ(task_now().report().code(), OPSCOPE_ERROR_NOT_FOUND);
              int32_t device = 0;
              EXPECT_EQ(backend_.open_device(device, "the parent's").code(), OPSCOPE_ERROR_NOT_FOUND);
              EXPECT_EQ(finalize(), OPSCOPE_OK);
              EXPECT_TRUE(backend_.remove());
              EXPECT_EQ(driver_.calls(), Names{"start 0"});
            }),
            0);
  run_ids({1});
  stop();
  EXPECT_EQ(nodes_of_tasks(read().tables), Names{"a"});
}

TEST_F(Backends, CommandsFromManyThreadsRaceWithReports) {
  const Client keeper(options_);
  const Graph graph(1, 0, "net", chain({{"a", 1}}));
  {
    const std::jthread reporter([&](const std::stop_token& done) {
      for (int64_t index = 0; !done.stop_requested(); ++index, usleep(20)) {
        const StreamStep step{0, nullptr, index};
        const NodeScope scope{1, 0};
        backend_.report_launch(1);
        task_now().with_id(1).report();
        task_now(1).report();
      }
    });
    const auto repeat = [](auto work) {
      return std::jthread([work] {
        for (int turn = 0; turn < 60; ++turn) work();
      });
    };
    const auto toggle = [] { EXPECT_TRUE(Recording()); };
    const std::jthread threads[] = {
        repeat(toggle),
        repeat(toggle),
        repeat([] { EXPECT_TRUE(Subscription(1, [](const opscope_node_record&) {})); }),
        repeat([] { EXPECT_TRUE(Reporter([](const opscope_task&) {})); }),
        repeat([] { EXPECT_TRUE(Listener([](const opscope_notice&) {})); }),
        repeat([&] {
          open(1);
          EXPECT_EQ(opscope_reset_device(1), OPSCOPE_OK);
        })};
  }
  std::map<std::string, int> running;
  for (const std::string& call : driver_.calls()) {
    const int now = running[call.substr(call.find(' '))] += call.starts_with("start") ? 1 : -1;
    ASSERT_TRUE(now == 0 || now == 1);
  }
  EXPECT_EQ(running[" 0"], 0);
  EXPECT_FALSE(is_recording() || is_recording_device(0));
}

}  // namespace
}  // namespace opscope::test
