#include <algorithm>

#include "import/ascend_support.hpp"

namespace opscope::test {
namespace {

constexpr int64_t kCann = 7;
constexpr int64_t kHccl = 9;

Tables read_layers(Names events) {
  events.insert(events.begin(),
                {layer(kHardware, "Ascend Hardware"), layer(kCann, "CANN"), layer(kHccl, "HCCL")});
  return read_one(array_of(events));
}

std::string call(std::string_view name, int64_t start_us, int64_t duration_us, int64_t connection,
                 int64_t tid) {
  return range("", name, start_us, duration_us, fmt::format(R"("connection_id":{})", connection),
               at(kCann, tid));
}

// Two operators queue their work, and another thread takes it out much later.
Names queued_operators() {
  return {range("cpu_op", "aten::mm", 10, 5),
          range("enqueue", "Enqueue", 12, 1, R"("correlation_id":81)"),
          range("cpu_op", "aten::relu", 20, 5),
          range("enqueue", "Enqueue", 22, 1, R"("correlation_id":82)"),
          range("dequeue", "Dequeue@aclnnMm", 30, 9, R"("correlation_id":81)", at(1, 2)),
          range("dequeue", "Dequeue@aclnnRelu", 40, 9, R"("correlation_id":82)", at(1, 2))};
}

Names operators_of_tasks(const Tables& tables) {
  Names names;
  for (const ScopeId launch : tables.tasks.launch) {
    names.push_back(launch == ScopeId::none ? "none" : name_of(tables, tables.scopes.parent[launch]));
  }
  return names;
}

TEST(AscendTimeline, TaskTypesGiveTheClassAndWaitsAreNoTasks) {
  const Tables tables = read_layers(
      {hardware("AI_CORE", "MatMul", 10, 1), hardware("MIX_AIV", "ReduceSum", 11, 1),
       hardware("DSA_SQE", "Mask", 12, 1), hardware("KERNEL_AIVEC", "WAIT_FREE_ADD", 13, 1),
       hardware("Other", "trans_TransData_1", 14, 1),
       hardware("PCIE_DMA_SQE", "MEMCPY_ASYNC", 15, 1, R"x("size(B)":4096,"operation":"host to device")x"),
       hardware("Other", "MEMCPY_ASYNC", 16, 1), hardware("EVENT_WAIT_SQE", "EVENT_WAIT", 17, 90),
       hardware("Notify Wait", "Notify Wait", 18, 90), hardware("PLACE_HOLDER_SQE", "my mark", 19, 1),
       hardware("Other", "MODEL_EXECUTE", 20, 90), layer(12, "Overlap Analysis"),
       range("", "Computing", 0, 500, "", at(12, 0))});
  EXPECT_EQ(task_lines(tables),
            (Names{"MatMul compute 10000+1000", "ReduceSum compute 11000+1000", "Mask compute 12000+1000",
                   "WAIT_FREE_ADD compute 13000+1000", "trans_TransData_1 compute 14000+1000",
                   "MEMCPY_ASYNC (host to device) memory 15000+1000", "MEMCPY_ASYNC memory 16000+1000"}));
  EXPECT_EQ(tables.tasks.bytes.at(5), 4096);
  EXPECT_EQ(tables.scopes.size(), 0);
  EXPECT_EQ(tables.quality.skipped(), 0);
}

TEST(AscendTimeline, ATaskGoesThroughTheQueueToItsOperator) {
  Names events = queued_operators();
  events.insert(events.end(),
                {call("Node@launch", 32, 1, 5, 2), call("AscendCL@neverSeenBefore", 42, 1, 6, 2),
                 hardware("AI_CORE", "Relu", 50, 1, R"("connection_id":6)"),
                 hardware("AI_CORE", "MatMul", 51, 1, R"("connection_id":5)"),
                 hardware("AI_CORE", "Stray", 52, 1, R"("connection_id":99)")});
  EXPECT_EQ(operators_of_tasks(read_layers(events)), (Names{"aten::relu", "aten::mm", "none"}));
}

TEST(AscendTimeline, LevelZeroHasOnlyFlowsWhoseIdsPass64Bits) {
  Names events = queued_operators();
  events.insert(events.end(), {flow('s', "HostToDevice", "40033060041944727551", 32, at(kCann, 2)),
                               flow('f', "HostToDevice", "40033060041944727552", 51, at(kHardware, 2)),
                               flow('s', "HostToDevice", "40033060041944727552", 42, at(kCann, 2)),
                               flow('f', "HostToDevice", "40033060041944727551", 50, at(kHardware, 2)),
                               hardware("AI_CORE", "MatMul", 50, 1), hardware("AI_CORE", "Relu", 51, 1)});
  EXPECT_EQ(operators_of_tasks(read_layers(events)), (Names{"aten::mm", "aten::relu"}));
}

TEST(AscendTimeline, WithoutTheQueueACallNestsUnderItsOperator) {
  const Tables tables =
      read_layers({range("cpu_op", "aten::mm", 10, 9), call("Node@launch", 12, 2, 5, 1),
                   hardware("AI_CORE", "MatMul", 11, 1, R"("connection_id":5)"),
                   range("cpu_op", "aten::add", 20, 5), flow('s', "async_npu", "30.0", 20, at(1, 1)),
                   flow('f', "async_npu", "30.0", 30, at(kHardware, 2)), hardware("AI_CORE", "Add", 30, 1)});
  EXPECT_EQ(launches(tables), (Names{"MatMul <- Node@launch", "Add <- aten::add"}));
  EXPECT_EQ(name_of(tables, scope_named(tables, "Node@launch").parent), "aten::mm");
  EXPECT_EQ(tables.quality.clock_skew_ns, 1000);
}

TEST(AscendTimeline, AGraphKeepsAllItsTasksAndThoseThatOverlap) {
  Names events{call("AscendCL@aclmdlRIExecuteAsync", 1, 2, 5, 1)};
  events.resize(32, hardware("AI_CORE", "Add", 10, 5, R"("connection_id":5)"));
  EXPECT_EQ(launches(read_layers(events)), Names(31, "Add <- AscendCL@aclmdlRIExecuteAsync"));
}

TEST(AscendTimeline, ACollectiveCountsOnceWithoutItsParts) {
  const Tables tables =
      read_layers({range("", "hcom_allReduce__586_0_1", 100, 50,
                         R"("connection_id":4,"data_type":"BFP16","count":10)", at(kHccl, 0)),
                   range("", "Memcpy", 120, 5, R"("task type":"Memcpy","stream id":6)", at(kHccl, 1)),
                   hardware("SDMA", "SDMA", 110, 5, R"("connection_id":4)", 4),
                   hardware("MEMCPY_ASYNC", "MEMCPY_ASYNC", 120, 5, "", 6),
                   hardware("AI_CPU", "allreduceAicpuKernel", 99, 52),
                   hardware("AI_VECTOR_CORE", "hcom_allReduce__586_0_1", 100, 50),
                   hardware("SDMA_SQE", "MEMCPY_ASYNC", 130, 5, R"("connection_id":8)")});
  EXPECT_EQ(task_lines(tables),
            (Names{"hcom_allReduce communication 100000+50000", "MEMCPY_ASYNC memory 130000+5000"}));
  EXPECT_EQ(collective_lines(tables), Names{"hcom_allReduce group=586 sequence=0 bytes=20"});
}

TEST(AscendTimeline, GroupsCountApartAndLeaveOutSends) {
  Names events;
  for (const char* name : {"hcom_allGather__1_0_1", "hcom_allReduce__2_0_1", "hcom_send__1_1_1",
                           "hcom_allGather__1_2_1", "hcom_allReduce__2_1", "Default/AllReduce-op5"}) {
    events.push_back(range("", name, 10 + static_cast<int64_t>(events.size()), 1, "", at(kHccl, 0)));
  }
  EXPECT_EQ(collective_lines(read_layers(events)),
            (Names{"hcom_allGather group=1 sequence=0 bytes=-1", "hcom_allReduce group=2 sequence=0 bytes=-1",
                   "hcom_send group=1 sequence=-1 bytes=-1", "hcom_allGather group=1 sequence=1 bytes=-1",
                   "hcom_allReduce group=2 sequence=1 bytes=-1",
                   "Default/AllReduce-op5 group= sequence=-1 bytes=-1"}));
}

TEST(AscendTimeline, HostEventsGetKindsShapesStepsAndBackwardLinks) {
  const Tables tables = read_layers(
      {range("cpu_op", "ProfilerStep#50", 1, 99),
       range("cpu_op", "enumerate(DataLoader)#Iter.__next__", 2, 3),
       range("python_function", "nn.Module: Linear_0", 9, 9), range("python_function", "a.py(1): f", 10, 2),
       range(
           "cpu_op", "aten::addmm", 10, 5,
           R"("Input Dims":"4;\r\n2,8;\r\n;\r\n","Input type":"c10::BFloat16;\r\nlong int;\r\nScalar;\r\nfloat")"),
       range("cpu_op", "Optimizer.step#SGD.step", 20, 5),
       range("cpu_op", "AddmmBackward0", 30, 5, "", at(1, 3)), flow('s', "fwdbwd", "1", 10, at(1, 1)),
       flow('f', "fwdbwd", "1", 30, at(1, 3)),
       call("AscendCL@aclrtSynchronizeStreamWithTimeout", 40, 5, 1, 1),
       call("AscendCL@aclrtMemcpyAsync", 50, 5, 2, 1)});
  EXPECT_EQ(scope_named(tables, "enumerate(DataLoader)#Iter.__next__").kind, ScopeKind::data);
  EXPECT_EQ(scope_named(tables, "nn.Module: Linear_0").kind, ScopeKind::module);
  EXPECT_EQ(scope_named(tables, "a.py(1): f").kind, ScopeKind::python);
  EXPECT_EQ(scope_named(tables, "Optimizer.step#SGD.step").kind, ScopeKind::user);
  EXPECT_EQ(scope_named(tables, "AddmmBackward0").kind, ScopeKind::op);
  EXPECT_EQ(tables.strings[scope_named(tables, "aten::addmm").shape], "bfloat16[4], int64[2,8], float32[]");
  EXPECT_TRUE(scope_named(tables, "AscendCL@aclrtSynchronizeStreamWithTimeout").flags.synchronizes);
  EXPECT_FALSE(scope_named(tables, "AscendCL@aclrtMemcpyAsync").flags.synchronizes);
  ASSERT_EQ(tables.steps.size(), 1);
  EXPECT_EQ(tables.steps[0].index, 50);
  ASSERT_EQ(tables.backward_links.size(), 1);
  EXPECT_EQ(name_of(tables, tables.backward_links[0].forward), "aten::addmm");
  EXPECT_EQ(name_of(tables, tables.backward_links[0].backward), "AddmmBackward0");
}

TEST(AscendTimeline, EpochTimesAsStringsAreExact) {
  const Tables tables = read_one(R"([
      {"ph":"X","cat":"cpu_op","name":"a","pid":1,"tid":1,"ts":"1736408883688177.931","dur":0.002},
      {"ph":"X","cat":"cpu_op","name":"b","pid":1,"tid":1,"ts":"1736408883688177.934","dur":0.001}])");
  EXPECT_EQ(tables.producer, "Ascend");
  EXPECT_EQ(scope_named(tables, "a").start_ns, 1736408883688177931);
  EXPECT_EQ(scope_named(tables, "b").end_ns, 1736408883688177935);
  EXPECT_EQ(scope_named(tables, "b").parent, ScopeId::none);
}

TEST(AscendTimeline, BadTasksAreCountedAndTheRestKept) {
  const Tables tables = read_layers(
      {hardware("AI_CORE", "zero", 0, 0), hardware("AI_CORE", "far", INT64_MAX / 1000, 0),
       R"({"ph":"X","name":"no length","pid":3,"tid":2,"ts":5,"args":{"Task Type":"AI_CORE"}})",
       range("", "bare", 5, 1, "", at(kHardware, 2)), hardware("SDMA_SQE", "MEMCPY_ASYNC", 7, 0)});
  EXPECT_EQ(task_lines(tables), Names{"MEMCPY_ASYNC memory 7000+0"});
  EXPECT_EQ(losses(tables.quality), (Names{"no-task-type 1", "untimed-task 3"}));
}

TEST(AscendTimeline, TheNamesOfLayersMayComeLast) {
  const Tables tables = read_one(array_of({hardware("AI_CORE", "Add", 10, 1),
                                           range("", "hcom_allReduce__1_0_1", 20, 5, "", at(kHccl, 0)),
                                           range("", "Free", 11, 9, "", at(12, 3)),
                                           layer(kHccl, "Communication"), layer(12, "Overlap Analysis")}));
  EXPECT_EQ(task_lines(tables), (Names{"hcom_allReduce communication 20000+5000", "Add compute 10000+1000"}));
  EXPECT_EQ(tables.scopes.size(), 0);
}

TEST(AscendTimeline, TheDeviceIsInTheLabelOrThePackedPid) {
  const auto device_with = [](int64_t pid, std::string_view name, std::string_view args) {
    const Tables tables =
        read_one(array_of({fmt::format(R"({{"ph":"M","name":"{}","pid":{},"args":{{{}}}}})", name, pid, args),
                           range("", "Add", 1, 1, R"("Task Type":"AI_CORE")", at(pid, 2))}));
    EXPECT_EQ(tables.rank, tables.tasks.device.at(0));
    return tables.tasks.device.at(0);
  };
  EXPECT_EQ(device_with(803, "process_labels", R"("labels":"NPU 11")"), 11);
  EXPECT_EQ(device_with(77 << 10 | 13 << 5 | 6, "process_sort_index", R"("sort_index":13)"), 6);
  EXPECT_EQ(device_with(1003611, "process_sort_index", R"("sort_index":3)"), 0);
}

}  // namespace
}  // namespace opscope::test
