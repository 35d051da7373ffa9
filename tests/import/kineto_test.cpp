#include "support/chrome_checks.hpp"

namespace opscope::test {
namespace {

constexpr std::string_view kOnStream = R"("pid":0,"tid":7)";

Tables read_kineto(const Names& events, const std::string& members = "") {
  return read_chrome(trace_of(events, R"("schemaVersion":1,)" + members));
}

std::string call(std::string_view name, int64_t start_us, int correlation) {
  return range("cuda_runtime", name, start_us, 2, fmt::format(R"("correlation":{})", correlation));
}

std::string task(std::string_view category, std::string_view name, int64_t start_us, int64_t duration_us,
                 int correlation, std::string_view more = "") {
  const std::string args = fmt::format(R"("device":0,"stream":7,"correlation":{}{})", correlation, more);
  return range(category, name, start_us, duration_us, args, kOnStream);
}

TEST(Kineto, GivesEachRangeItsKind) {
  const std::tuple<const char*, const char*, ScopeKind> cases[] = {
      {"cpu_op", "aten::mm", ScopeKind::op},
      {"cpu_op", "c10d::allreduce_", ScopeKind::op},
      {"cpu_op", "nccl::custom", ScopeKind::op},
      {"user_annotation", "Session", ScopeKind::user},
      {"user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", ScopeKind::data},
      {"Operator", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", ScopeKind::data},
      {"Operator", "Optimizer.step#SGD.step", ScopeKind::user},
      {"user_annotation", "gloo:all_reduce", ScopeKind::communication},
      {"user_annotation", "nccl:broadcast", ScopeKind::communication},
      {"user_annotation", "compile_fx_inner (dynamo_timed)", ScopeKind::compile},
      {"python_function", "train.py(3): main", ScopeKind::python},
      {"python_function", "nn.Module: Linear_0", ScopeKind::module},
      {"cuda_driver", "cuLaunchKernel", ScopeKind::runtime},
      {"xpu_runtime", "urEnqueueKernelLaunch", ScopeKind::runtime},
      {"a_new_category", "other", ScopeKind::user},
  };
  for (const auto& [category, name, kind] : cases) {
    EXPECT_EQ(scope_named(read_kineto({range(category, name, 1, 1)}), name).kind, kind) << name;
  }
}

TEST(Kineto, StepsComeFromTheHostAndMarkersAreNotWork) {
  const Tables tables =
      read_kineto({range("user_annotation", "ProfilerStep#12", 10, 5),
                   range("gpu_user_annotation", "ProfilerStep#12", 11, 9),
                   task("cuda_sync", "Stream Sync", 11, 1, 3), range("Trace", "PyTorch Profiler (0)", 1, 99),
                   R"({"ph":"i","s":"g","name":"Record Window End","ts":200})"},
                  R"("distributedInfo":{"rank":3},"deviceProperties":[{"id":1,"name":"H100"}],)");
  ASSERT_EQ(tables.steps.size(), 1);
  EXPECT_EQ(tables.steps[0].index, 12);
  EXPECT_EQ(tables.quality.events, 1);
  EXPECT_EQ(tables.end_ns, 15000);
  EXPECT_EQ(tables.rank, 3);
  EXPECT_EQ(tables.strings[tables.devices.at(0).name], "H100");
}

TEST(Kineto, IsKnownByItsEventsWhereItsHeadIsGone) {
  const std::string kernel = task("kernel", "k", 5, 1, 1);
  EXPECT_EQ(read_chrome("[" + kernel + "]").tasks.size(), 1);
  const Tables other = read_chrome("[" + range("kernel", "sys_read", 5, 1) + "]");
  EXPECT_EQ(other.producer, "Chrome trace");
  EXPECT_EQ(scope_names(other), Names{"sys_read"});
}

TEST(Kineto, LinksLaunchesByIdAlone) {
  const Tables tables = read_kineto(
      {task("kernel", "first", 20, 1, 1), call("vendorApiNeverSeen", 10, 1), call("cudaLaunchKernel", 18, 0),
       task("kernel", "no id", 22, 1, 0), range("cpu_op", "aten::add", 12, 3, R"("External id":8)"),
       task("kernel", "by operator", 24, 1, 2, R"(,"External id":8)"),
       task("kernel", "id repeats correlation", 26, 1, 8, R"(,"External id":8)")});
  EXPECT_EQ(launches(tables), (Names{"first <- vendorApiNeverSeen", "no id <- none",
                                     "by operator <- aten::add", "id repeats correlation <- none"}));
}

TEST(Kineto, AGraphLaunchKeepsAllItsTasks) {
  Names events = {call("cudaGraphLaunch", 1, 5)};
  for (int at = 0; at < 31; ++at) events.push_back(task("kernel", "k", 10 + at, 1, 5));
  const Tables tables = read_kineto(events);
  EXPECT_EQ(launches(tables), Names(31, "k <- cudaGraphLaunch"));
  EXPECT_EQ(tables.scopes.size(), 1);
}

TEST(Kineto, ATaskBeforeItsLaunchIsLinkedAndTheSkewIsReported) {
  const Tables tables = read_kineto({call("cudaLaunchKernel", 10, 1), task("kernel", "k", 7, 9, 1)});
  EXPECT_EQ(launches(tables), Names{"k <- cudaLaunchKernel"});
  EXPECT_EQ(tables.quality.clock_skew_ns, 3000);
}

TEST(Kineto, TasksAtZeroOrAtTheEndOfTimeAreUntimed) {
  const Tables tables =
      read_kineto({task("kernel", "zero", 0, 0, 1), task("kernel", "ns", INT64_MAX / 1000, 0, 2),
                   R"({"ph":"X","cat":"kernel","ts":9223372036854775808,"dur":0})",
                   task("gpu_memcpy", "instant copy", 5, 0, 3, R"(,"bytes":64)")},
                  R"("baseTimeNanoseconds":1000000,)");
  EXPECT_EQ(losses(tables.quality), Names{"untimed-task 3"});
  EXPECT_EQ(tables.tasks.bytes, (TaskTable::Of<int64_t>{64}));
  EXPECT_EQ(tables.start_ns, 1005000);
}

TEST(Kineto, MarksTheCallsThatWaitForTheDevice) {
  const Tables tables = read_kineto(
      {call("cudaStreamSynchronize", 1, 1), call("hipMemcpyWithStream", 4, 2), call("cudaFree", 7, 3),
       call("cudaMemcpyAsync", 10, 4), task("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 10, 1, 4),
       call("cudaMemcpyAsync", 13, 5), task("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 13, 1, 5),
       call("cudaStreamWaitEvent", 16, 6), call("cudaFreeAsync", 19, 7)});
  std::string marks;
  for (const ScopeFlags flags : tables.scopes.flags) marks += flags.synchronizes ? 'S' : '-';
  EXPECT_EQ(marks, "SSSS---");
}

TEST(Kineto, WritesShapesOfTensorsOnly) {
  const Tables tables = read_kineto(
      {range("cpu_op", "new", 1, 1,
             R"("Input Dims":[[2,3],[],[],[[4],[5,6]],[],[7]],)"
             R"("Input type":["c10::BFloat16","long int","Scalar","TensorList","","c10::qint8"])"),
       range("Operator", "old", 3, 1, R"("Input Dims":[[8],[],[]],"Input type":["float","Int","Double"])"),
       range("Operator", "older", 5, 1, R"("Input dims":[[9],[]],"Input type":[])")});
  EXPECT_EQ(tables.strings[scope_named(tables, "new").shape],
            "bfloat16[2,3], int64[], ([4], [5,6]), qint8[7]");
  EXPECT_EQ(tables.strings[scope_named(tables, "old").shape], "float32[8]");
  EXPECT_EQ(tables.strings[scope_named(tables, "older").shape], "[9]");
}

TEST(Kineto, ACollectiveCountsOnce) {
  const Tables tables = read_kineto(
      {range(
           "cpu_op", "record_param_comms", 1, 9,
           R"("Collective name":"allreduce","Process Group Name":"3","Seq":17,"dtype":"Half","In msg nelems":10)"),
       range("user_annotation", "nccl:all_reduce", 2, 7), call("cudaLaunchKernelExC", 3, 1),
       task("kernel", "ncclDevKernel_AllReduce", 20, 5, 1),
       range("cpu_op", "record_param_comms", 11, 1, R"("Collective name":"wait")"),
       range("user_annotation", "gloo:broadcast", 30, 5, R"("Input Dims":[[3]],"Input type":["double"])")});
  Names rows;
  for (const Collective& row : tables.collectives) {
    rows.push_back(fmt::format("{} group={} #{} {}B {} {}", tables.strings[row.name],
                               tables.strings[row.group], row.sequence, row.bytes, name_of(tables, row.scope),
                               row.task != TaskId::none));
  }
  EXPECT_EQ(rows, (Names{"all_reduce group=3 #17 20B nccl:all_reduce true",
                         "broadcast group= #-1 24B gloo:broadcast false"}));
  EXPECT_EQ(tables.tasks.task_class.at(0), TaskClass::communication);
  EXPECT_EQ(tables.tasks.bytes.at(0), 20);
}

TEST(Kineto, LinksBackwardOperatorsByFlowOrElseBySequenceNumber) {
  const std::string forward = R"("Sequence number":4,"Fwd thread id":0)";
  const std::string backward = R"("Sequence number":4,"Fwd thread id":1)";
  const std::string_view engine = R"("pid":1,"tid":2)";
  Names events = {
      range("cpu_op", "aten::linear", 1, 9, forward), range("cpu_op", "aten::mm", 3, 5, forward),
      range("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 20, 9, backward, engine),
      range("cpu_op", "MmBackward0", 20, 7, backward, engine)};
  const auto link = [](const Tables& tables) {
    EXPECT_EQ(tables.backward_links.size(), 1);
    const BackwardLink row = tables.backward_links.at(0);
    return name_of(tables, row.forward) + " -> " + name_of(tables, row.backward);
  };
  EXPECT_EQ(link(read_kineto(events)), "aten::mm -> MmBackward0");
  events.push_back(R"({"ph":"f","cat":"fwdbwd","id":1,"pid":1,"tid":2,"ts":20,"bp":"e"})");
  events.push_back(R"({"ph":"s","cat":"fwdbwd","id":1,"pid":1,"tid":1,"ts":1})");
  EXPECT_EQ(link(read_kineto(events)), "aten::linear -> MmBackward0");
}

TEST(Kineto, ReadsMemoryEvents) {
  const Tables tables = read_kineto(
      {R"({"ph":"i","name":"[memory]","ts":1,"args":{"Bytes":512,"Addr":4096,"Total Allocated":600,"Device Type":1,"Device Id":2}})",
       R"({"ph":"i","name":"[memory]","ts":2,"args":{"Bytes":-8,"Device Type":0,"Device Id":-1}})"});
  const auto fields = [&](size_t at) {
    const Allocation& row = tables.allocations.at(at);
    return fmt::format("{} {} {} {}", row.device, row.address, row.bytes, row.allocated_bytes);
  };
  EXPECT_EQ(fields(0), "2 4096 512 600");
  EXPECT_EQ(fields(1), "-1 0 -8 -1");
}

TEST(Kineto, ReadsTheCategoriesOf2021) {
  const Tables tables = read_kineto(
      {range("Runtime", "cudaMemcpy", 1, 9, R"("correlation":3)", R"("pid":9,"tid":"9")"),
       range("Memcpy", "Memcpy HtoD", 2, 1, R"("correlation":3)", R"("pid":1,"tid":"stream 7")")});
  EXPECT_EQ(launches(tables), Names{"Memcpy HtoD <- cudaMemcpy"});
  const TaskRow row = tables.tasks.row(TaskId{0});
  EXPECT_EQ(std::tuple(row.device, row.stream, row.task_class), std::tuple(1, 7, TaskClass::memory));
}

TEST(Kineto, ReadsMtiaTasksButNotItsWaits) {
  const std::string_view device = R"("pid":17,"tid":3)";
  const Tables tables =
      read_kineto({range("mtia_runtime", "runFunction", 1, 1, R"("correlation":4,"device":17)"),
                   range("mtia_runtime", "synchronize", 2, 1, R"("device":17)", device),
                   range("mtia_ccp_events", "add", 3, 1, R"("correlation":4)", device),
                   range("mtia_ccp_events", "dma_request", 4, 1, R"("size":16)", device),
                   range("mtia_ccp_events", "event_wait", 5, 1, "", device),
                   range("mtia_ccp_events", "event_record", 6, 1, "", device)});
  EXPECT_EQ(launches(tables), (Names{"add <- runFunction", "dma_request <- none"}));
  EXPECT_EQ(scope_names(tables), Names{"runFunction"});
  const TaskRow copy = tables.tasks.row(TaskId{1});
  EXPECT_EQ(std::tuple(copy.device, copy.bytes, copy.task_class), std::tuple(17, 16, TaskClass::memory));
}

TEST(Kineto, KeepsHardwareCountersWithoutInventingTasks) {
  const Tables tables =
      read_kineto({range("cuda_profiler_range", "replayed", 1, 50, R"("dram__bytes.sum":64)", kOnStream),
                   task("kernel", "k", 5, 1, 1, R"(,"sm__cycles.sum":9)")});
  EXPECT_EQ(tables.tasks.size(), 1);
  EXPECT_EQ(tables.counters.at(0).value, 64);
  EXPECT_EQ(tables.strings[tables.task_counters.at(0).name], "sm__cycles.sum");
}

TEST(Kineto, ARocmCopyWithNoSizeTakesThatOfItsCall) {
  const auto sized_call = [](std::string_view name, int id, std::string_view size) {
    return range("cuda_runtime", name, id * 10, 2, fmt::format(R"("correlation":{},{})", id, size));
  };
  const Tables tables = read_kineto(
      {task("gpu_memcpy", "old", 13, 1, 1), sized_call("hipMemcpyWithStream", 1, R"("size":"2560")"),
       sized_call("hipMemcpyAsync", 2, R"("bytes":"64")"),
       task("kernel", "__amd_rocclr_copyBuffer", 23, 1, 2),
       sized_call("hipMemcpyAsync", 3, R"("bytes":"64")"),
       task("gpu_memcpy", "own", 33, 1, 3, R"(,"bytes":8)"), sized_call("hipMemcpy", 4, R"("size":"64")"),
       task("gpu_memcpy", "half", 43, 1, 4), task("gpu_memcpy", "half", 44, 1, 4),
       sized_call("hipMalloc", 5, R"("size":64)"), task("gpu_memset", "of a page table", 53, 1, 5)});
  EXPECT_EQ(tables.tasks.bytes, (TaskTable::Of<int64_t>{2560, 64, 8, kUnknown, kUnknown, kUnknown}));
}

}  // namespace
}  // namespace opscope::test
