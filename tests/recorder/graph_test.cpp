// Graphs, the joining of tasks to their nodes, and steps on streams.

#include <thread>

#include "recorder/device_test.hpp"

namespace opscope::test {
namespace {

using Graphs = DeviceTest;

TEST_F(Graphs, AGraphLoadedBeforeRecordingKeepsItsWholeDescriptionThroughAKill) {
  const std::string name = "conv \"1\"\n";
  const Graph graph(7, 0, "net",
                    {{name,
                      "Conv2D",
                      {{"float16", {8, 3}, "NCHW"}, {"int8", {}}},
                      {{"float32", {-1}, "ND"}},
                      {{2, 5, 0}, {3, 5, 0}},
                      Role::compute,
                      32}});
  int32_t device = -1;
  EXPECT_EQ(opscope_graph_device(7, &device), OPSCOPE_OK);
  EXPECT_EQ(device, 0);
  start();
  DeviceTask first = task_now(0, 2).with_id(5);
  task_now(0, 3).with_id(5).report();
  first.report();
  task_now(0, 4).with_id(5).report();
  // What a kill would leave.
  const Tables tables = read().tables;
  EXPECT_EQ(nodes_of_tasks(tables), (Names{name, name, "none"}));
  EXPECT_TRUE(tables.node_tasks[0].begins_run && !tables.node_tasks[1].begins_run);
  const Node& node = tables.nodes.at(0);
  Names texts;
  for (const StringId text :
       {node.graph, node.type, node.shape, node.layouts, node.outputs, tables.tasks.name.at(0)}) {
    texts.emplace_back(tables.strings[text]);
  }
  EXPECT_EQ(texts, (Names{"net", "Conv2D", "float16[8,3], int8[]", "NCHW, -", "float32[-1]", name}));
  EXPECT_EQ(node.block_count, 32);
}

TEST_F(Graphs, AReusedStreamAndIdsGoToTheGraphThatWasLoadedWhenTheyRan) {
  const Tables tables = record([] {
    std::vector<DeviceTask> late;
    for (const char* name : {"old", "new", "old"}) {
      const Graph graph(1, 0, "net", chain({{name, 4}}));
      late.push_back(task_now().with_id(4));
    }
    late.push_back(task_now().with_id(4));
    std::for_each(late.rbegin(), late.rend(), [](const DeviceTask& task) { task.report(); });
  });
  EXPECT_EQ(nodes_of_tasks(tables), (Names{"old", "new", "old", "none"}));
}

TEST_F(Graphs, IdsThatWrapAreToldApartByTheOrderOfTheStream) {
  const Graph a(1, 0, "a", chain({{"a0", 2}, {"a1", 3}, {"a2", 0}, {"a3", 1}, {"a4", 2}, {"a5", 3}}));
  const Graph b(2, 0, "b", chain({{"b0", 0}, {"b1", 1}}));
  const Tables tables = record([] { run_ids({2, 3, 0, 1, 2, 3, 0, 1, 0, 1, 2, 3, 0}); });
  EXPECT_EQ(nodes_of_tasks(tables),
            (Names{"a0", "a1", "a2", "a3", "a4", "a5", "b0", "b1", "b0", "b1", "a0", "a1", "a2"}));
}

TEST_F(Graphs, AGuessBetweenGraphsIsAWarning) {
  const Graph older(1, 0, "train", chain({{"train", 0}}));
  const Graph newer(2, 0, "eval", chain({{"eval", 0}}));
  const Tables tables = record([] { run_ids({0}); });
  EXPECT_EQ(nodes_of_tasks(tables), Names{"eval"});
  EXPECT_EQ(tables.quality.notes.size(), 1);
}

TEST_F(Graphs, ACollectiveNodeIsCommunicationAndSwappedPointsAreAWarning) {
  options_.json = R"({"fp_point": "sum", "bp_point": "add"})";
  const Graph graph(
      1, 0, "net",
      {{"add", "Op", {}, {}, {{0, 1, 0}}}, {"sum", "Op", {}, {}, {{0, 2, 0}}, Role::collective}});
  const Tables tables = record([] {
    const NodeScope scope{1, 1};
    run_ids({1, 2});
  });
  EXPECT_EQ(scope_named(tables, "sum").kind, ScopeKind::communication);
  EXPECT_EQ(tables.tasks.task_class,
            (TaskTable::Of<TaskClass>{TaskClass::compute, TaskClass::communication}));
  EXPECT_EQ(tables.quality.notes, Names{"backward_point 'add' comes before forward_point 'sum'"});
}

TEST_F(Graphs, OneStepOnTwoDevicesThatAreFedInTurnIsOneStep) {
  open(1);
  const auto base_ticks = static_cast<uint64_t>(now_ns());
  const Tables tables = record([&] {
    for (const int32_t device : {0, 1}) {
      driver_.marker_ticks = base_ticks + 10 * device;
      const StreamStep step{device, nullptr, 3};
      driver_.marker_ticks += 100;
    }
  });
  ASSERT_EQ(tables.steps.size(), 1);
  EXPECT_EQ(tables.steps[0].device_times->end_ns - tables.steps[0].device_times->start_ns, 110);
}

TEST_F(Graphs, AGraphOfMoreTasksThanSixteenBitsCount) {
  options_.on_full = "wait";
  std::vector<std::pair<std::string, uint32_t>> nodes;
  std::vector<uint32_t> ids;
  Names expected;
  for (uint32_t at = 0; at < 70'000; ++at)
    nodes.emplace_back(expected.emplace_back(std::to_string(at)), ids.emplace_back(at % 65'536));
  const Graph graph(1, 0, "long", chain(nodes));
  EXPECT_TRUE(nodes_of_tasks(record([&] { run_ids(ids); })) == expected);
}

TEST_F(Graphs, GenerationsAndDevicesKeepEqualIdsApart) {
  open(1);
  const Graph first(1, 0, "net",
                    {{"first", "Op", {}, {}, {{0, 9, 0}}}, {"second", "Op", {}, {}, {{0, 9, 1}}}});
  const Graph other(2, 1, "net", chain({{"other", 9}}));
  const Tables tables = record([] {
    task_now().with_id(9, 1).report();
    task_now(1).with_id(9).report();
    task_now().with_id(9).report();
    task_now().with_id(9, 2).report();
  });
  EXPECT_EQ(nodes_of_tasks(tables), (Names{"second", "other", "first", "none"}));
}

TEST_F(Graphs, LaunchesInheritTheNodeOfTheScopeAroundThemEvenWithScopesOff) {
  const Graph graph(1, OPSCOPE_HOST, "eager", {{"outer", "Loop", {{"float32", {4}}}}, {"inner", "Add"}});
  for (const char* preset : {"both", "device"}) {
    std::filesystem::remove_all(output_);
    options_.preset = preset;
    const Tables tables = record([&] {
      uint64_t launch = 0;
      const auto launch_one = [&] {
        OPSCOPE_SCOPE_KIND(Kind::runtime, "launch");
        backend_.report_launch(++launch);
        task_now().launched_by(launch).report();
      };
      NodeScope outer{1, 0};
      {
        const NodeScope inner{1, 1};
        launch_one();
      }
      launch_one();
      outer.end();
      launch_one();
    });
    EXPECT_EQ(nodes_of_tasks(tables), (Names{"inner", "outer", "none"})) << preset;
    if (preset == std::string_view("device")) continue;
    EXPECT_EQ(parent_of(tables, "inner"), "outer");
    EXPECT_EQ(tables.strings[scope_named(tables, "outer").shape], "float32[4]");
  }
}

TEST_F(Graphs, AnIdenticalOrReloadedGraphIsNotStoredAgain) {
  std::vector<std::pair<std::string, uint32_t>> nodes;
  for (uint32_t at = 0; at < 2000; ++at)
    nodes.emplace_back(std::to_string(std::hash<std::string>()(std::to_string(at))), at);
  ASSERT_EQ(init(), OPSCOPE_OK);
  const auto bytes = [] { return std::filesystem::file_size(option("file")); };
  Graph graph(1, 0, "net", chain(nodes));
  const uintmax_t once = bytes();
  EXPECT_GT(once, 15'000);
  {
    const Graph again(1, 0, "net", chain(nodes));
    EXPECT_TRUE(again);
  }
  Graph moved = std::move(graph);
  // The background thread may add a small block at any time.
  EXPECT_LT(bytes(), once + 1000);
  EXPECT_TRUE(moved.unload());
  const Graph reloaded(2, 0, "net", chain(nodes));
  EXPECT_LT(bytes(), once + 1000);
}

TEST_F(Graphs, BadGraphsAreRefusedByName) {
  const Graph graph(1, 0, "net", chain({{"a", 1}}));
  EXPECT_EQ(Graph(1, 0, "net", chain({{"b", 1}})).status().code(), OPSCOPE_ERROR_ALREADY_EXISTS);
  EXPECT_EQ(Graph(2, 3, "net", {}).status().code(), OPSCOPE_ERROR_NOT_FOUND);
  EXPECT_EQ(Graph(2, 0, "net", {{"a", "Op"}, {"b", "Op", {{"int8", {}, "", 2}}}}).status().code(),
            OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("node 1 of net"));
  const opscope_node short_node{8, "a"};
  const opscope_graph described{sizeof described, 2, 0, "net", &short_node, 1};
  EXPECT_EQ(opscope_describe_graph(&described), OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(opscope_unload_graph(2), OPSCOPE_ERROR_NOT_FOUND);
  const Tables tables = record([] { const NodeScope unknown{1, 5}; });
  EXPECT_EQ(scope_names(tables), Names{"(node 5 of graph 1)"});
  EXPECT_EQ(tables.quality.notes.size(), 1);
  ASSERT_EQ(opscope_reset_device(0), OPSCOPE_OK);
  int32_t device = 0;
  EXPECT_EQ(opscope_graph_device(1, &device), OPSCOPE_ERROR_NOT_FOUND);
}

TEST_F(Graphs, NodesOfALaterReleaseAreReadByTheirOwnSize) {
  struct LongerNode {
    opscope_node node;
    int64_t added;
  };
  const LongerNode nodes[] = {{{sizeof(LongerNode), "a"}, -1}, {{sizeof(LongerNode), "b"}, -1}};
  const opscope_graph graph{sizeof graph, 1, OPSCOPE_HOST, "net", &nodes[0].node, 2};
  ASSERT_EQ(opscope_describe_graph(&graph), OPSCOPE_OK);
  EXPECT_EQ(scope_names(record([] { const NodeScope scope{1, 1}; })), Names{"b"});
  EXPECT_EQ(opscope_unload_graph(1), OPSCOPE_OK);
}

TEST_F(Graphs, RolesChooseTheDefaultPointsAndAMisspeltOneIsAWarning) {
  options_.json = R"({"fp_point": "dense", "bp_point": "grab"})";
  const auto from = [](int64_t producer) { return std::vector<TensorInfo>{{"float32", {}, "", producer}}; };
  const Graph graph(1, OPSCOPE_HOST, "net",
                    {{"seed", "Op"},
                     {"next", "Op", {}, {}, {}, Role::input},
                     {"cast", "Op", from(1)},
                     {"dense", "Op", from(2)},
                     {"grad", "Op", from(3)},
                     {"sum", "Op", from(4), {}, {}, Role::collective},
                     {"update", "Op", from(5)}});
  const Tables tables = record([] {
    for (size_t node = 0; node < 7; ++node) const NodeScope scope{1, node};
  });
  std::string points;
  for (const Node& node : tables.nodes)
    points += fmt::format("{}{} ", index_of(node.forward_start), index_of(node.backward_end));
  EXPECT_EQ(points, "11 00 21 31 12 00 11 ");
  EXPECT_EQ(tables.quality.notes, Names{"backward_point 'grab' matches no node that ran, so the default "
                                        "point is used; the nearest is 'grad'"});
}

TEST_F(Graphs, TheDeviceTimesAStepAndItsPoints) {
  const int64_t base_ns = now_ns() + 5'000'000'000;
  const auto at = [&](int64_t after_ns) { driver_.marker_ticks = static_cast<uint64_t>(base_ns + after_ns); };
  int other_stream = 0;
  const Tables tables = record([&] {
    at(100);
    const Step on_host{4, "train"};
    StreamStep step{0, nullptr, 4};
    at(130);
    step.forward_start();
    at(180);
    step.backward_end(&other_stream);
    at(200);
    step.end();
    const StreamStep never_ends{0, nullptr, 5};
    driver_.marker_ticks = 0;
  });
  ASSERT_EQ(tables.steps.size(), 2);
  const StepRow& step = tables.steps[0];
  const int64_t start_ns = step.device_times.value().start_ns;
  EXPECT_GT(start_ns - step.start_ns, 1'000'000'000);
  EXPECT_EQ(tables.strings[step.label], "train");
  EXPECT_EQ((std::vector{*step.forward_start_ns, *step.backward_end_ns, step.device_times->end_ns}),
            (std::vector{start_ns + 30, start_ns + 80, start_ns + 100}));
  EXPECT_TRUE(step.warmup && !tables.steps[1].warmup && tables.steps[1].unfinished);
}

TEST_F(Graphs, EachStreamChecksTheOrderOfItsOwnSteps) {
  driver_.marker_ticks = now_ns();
  const Tables tables = record([] {
    int streams[2] = {};
    EXPECT_EQ(opscope_stream_step(0, streams, 1, OPSCOPE_STEP_END), OPSCOPE_ERROR_MISMATCH);
    EXPECT_EQ(opscope_stream_step(0, streams, 1, OPSCOPE_STEP_BEGIN), OPSCOPE_OK);
    std::thread([&] { EXPECT_TRUE(StreamStep(0, streams + 1, 9).end()); }).join();
    EXPECT_EQ(opscope_stream_step(0, streams, 2, OPSCOPE_STEP_END), OPSCOPE_ERROR_MISMATCH);
    EXPECT_TRUE(last_error_has("step 2 is not open on this stream; step 1 is"));
    EXPECT_EQ(opscope_stream_step(0, streams, 2, OPSCOPE_STEP_BEGIN), OPSCOPE_ERROR_MISMATCH);
    EXPECT_EQ(opscope_stream_step(0, streams, 2, OPSCOPE_STEP_END), OPSCOPE_OK);
    EXPECT_EQ(opscope_stream_step(3, streams, 2, OPSCOPE_STEP_BEGIN), OPSCOPE_ERROR_NOT_FOUND);
  });
  Names steps;
  for (const StepRow& step : tables.steps)
    steps.push_back(fmt::format("{}{}", step.index, step.unfinished ? " unfinished" : ""));
  EXPECT_EQ(steps, (Names{"1 unfinished", "9", "2"}));
}

TEST_F(Graphs, TasksAndStreamStepsHaveSwitchesOfTheirOwn) {
  driver_.marker_ticks = now_ns();
  for (const bool tasks : {false, true}) {
    std::filesystem::remove_all(output_);
    options_.json = tasks ? R"({"training_trace": "off"})" : R"({"task_trace": "off"})";
    const Tables tables = record([] {
      const StreamStep step{0, nullptr, 0};
      EXPECT_TRUE(task_now().report());
    });
    EXPECT_EQ(tables.tasks.size(), tasks ? 1 : 0);
    EXPECT_EQ(tables.steps.size(), tasks ? 0 : 1);
  }
}

}  // namespace
}  // namespace opscope::test
