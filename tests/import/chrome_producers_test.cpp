#include "support/chrome_checks.hpp"

namespace opscope::test {
namespace {

std::string process(int pid, std::string_view name) {
  return fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"{}"}}}})", pid, name);
}

std::string thread(int pid, int tid, std::string_view name) {
  return fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})", pid,
                     tid, name);
}

std::string on(int pid, int tid = 0) { return fmt::format(R"("pid":{},"tid":{})", pid, tid); }

TEST(OnnxRuntime, RunsAreStepsAndNodesGoByTheirType) {
  const Tables tables = read_chrome(trace_of(
      {range("Session", "session_initialization", 1, 5), range("Session", "model_run", 30, 9),
       range("Node", "fc1_fence_before", 11, 0),
       range("Node", "fc1_kernel_time", 12, 3,
             R"("op_name":"Gemm","input_type_shape":[{"float":[1,8]},{"int64":[]}])"),
       range("Kernel", "sgemm", 13, 4, R"("parent_name":"fc1_kernel_time","stream":"7")", on(-1, -1)),
       range("Kernel", "MemcpyDeviceToHost", 17, 1, "", on(-1, -1)), range("Session", "model_run", 10, 9)}));
  EXPECT_EQ(tables.producer, "ONNX Runtime");
  EXPECT_EQ(scope_names(tables), (Names{"session_initialization", "fence_before", "Gemm"}));
  EXPECT_EQ(tables.strings[scope_named(tables, "Gemm").shape], "float32[1,8], int64[]");
  EXPECT_EQ(tables.strings[tables.arguments.at(0).text], "fc1");
  EXPECT_EQ(launches(tables), (Names{"sgemm <- Gemm", "MemcpyDeviceToHost <- none"}));
  EXPECT_EQ(tables.tasks.task_class.back(), TaskClass::memory);
  EXPECT_EQ(std::pair(tables.steps.at(1).index, tables.steps.at(1).start_ns), std::pair(1L, 30000L));
}

TEST(Paddle, JoinsAThreadsTwoTracksAndRestoresFractions) {
  const std::string_view python = R"x("pid":5,"tid":"5(Python)")x";
  const std::string_view native = R"x("pid":5,"tid":"5(C++)")x";
  const Tables tables = read_chrome(trace_of(
      {range("ProfileStep", "ProfileStep#3[50.000 us]", 100, 50, R"("start_time":"0.000 us")", python),
       range("Forward", "Linear[9.000 us]", 102, 9, R"("start_time":"2.250 us")", python),
       range("Operator", "matmul[5.000 us]", 103, 5,
             R"("input_shapes":{"X":[[4,8]]},"input_dtypes":{"X":["FP16"]})", native),
       range("CudaRuntime", "cudaLaunchKernel[1.000 us]", 104, 1, R"("correlation id":6)", native),
       range("Kernel", "gemm[2.000 us]", 106, 2, R"("correlation id":6)", on(1, 7)),
       range("Backward", "Gradient Backward[9.000 us]", 120, 9, "", python),
       R"x({"ph":"i","cat":"Allocate","name":"[memory]","ts":105,"args":{"place":"Place(gpu:1)","increase_bytes":64}})x",
       R"({"ph":"i","cat":"ReservedAllocate","name":"[memory]","ts":105})", "{}"},
      R"("schemaVersion":"1.0.2","span_index":"0",)"));
  EXPECT_EQ(name_of(tables, scope_named(tables, "matmul").parent), "Linear");
  EXPECT_EQ(tables.strings[scope_named(tables, "matmul").shape], "float16[4,8]");
  EXPECT_EQ(launches(tables), Names{"gemm <- cudaLaunchKernel"});
  const StepRow& step = tables.steps.at(0);
  EXPECT_EQ(step.index, 3);
  EXPECT_EQ(step.forward_start_ns, 102250);
  EXPECT_EQ(step.backward_end_ns, 129000);
  ASSERT_EQ(tables.allocations.size(), 1);
  EXPECT_EQ(tables.allocations[0].device, 1);
}

TEST(TensorFlow1, TasksComeFromTheNumberedStreamsOnly) {
  const std::string node = R"("name":"dense/MatMul")";
  const Tables tables = read_chrome(
      trace_of({process(0, "Allocators"), process(1, "/job:localhost/replica:0/task:0/device:GPU:1 Compute"),
                process(2, "/device:GPU:1/stream:all Compute"), process(3, "/device:GPU:1/stream:12 Compute"),
                process(4, "/device:GPU:1/memcpy Compute"), range("Op", "MatMul", 1, 2, node, on(1)),
                range("Op", "MatMul", 4, 2, node, on(2)), range("Op", "MatMul", 4, 2, node, on(3)),
                range("Op", "MEMCPYDtoH", 7, 1, "", on(3)), range("Op", "MEMCPYDtoH", 7, 1, "", on(4))}));
  EXPECT_EQ(launches(tables), (Names{"MatMul <- MatMul", "MEMCPYDtoH <- none"}));
  EXPECT_EQ(tables.scopes.size(), 1);
  const TaskRow copy = tables.tasks.row(TaskId{1});
  EXPECT_EQ(std::tuple(copy.device, copy.stream, copy.task_class), std::tuple(1, 12, TaskClass::memory));
}

TEST(Xprof, ReadsAGpusStreamsAndNotTheViewsDerivedFromThem) {
  const Tables tables = read_chrome(
      trace_of({process(701, "/host:CPU"), process(3, "/device:GPU:2"), thread(3, 14, "Stream #14(Compute)"),
                thread(3, 15, "XLA Ops"), thread(3, 16, "Steps"),
                range("", "train", 1, 50, R"("step_num":"8")", on(701)),
                range("", "dense/MatMul:MatMul", 2, 5, "", on(701)),
                range("", "IteratorGetNext:IteratorGetNext", 8, 1, "", on(701)),
                range("", "cuLaunchKernel", 3, 1, R"("correlation_id":"4")", on(701)),
                range("", "sgemm", 9, 2, R"("correlation_id":"4","kernel_details":"regs:8")", on(3, 14)),
                range("", "MemcpyD2H", 12, 1, R"("memcpy_details":"kind:pinned size:4096")", on(3, 14)),
                range("", "dot.1", 9, 2, "", on(3, 15)), range("", "train 8", 9, 4, "", on(3, 16))}));
  EXPECT_EQ(launches(tables), (Names{"sgemm <- cuLaunchKernel", "MemcpyD2H <- none"}));
  const TaskRow copy = tables.tasks.row(TaskId{1});
  EXPECT_EQ(std::tuple(copy.device, copy.bytes, copy.task_class), std::tuple(2, 4096, TaskClass::memory));
  ASSERT_EQ(tables.steps.size(), 1);
  EXPECT_EQ(tables.steps[0].index, 8);
  EXPECT_EQ(scope_named(tables, "dense/MatMul:MatMul").kind, ScopeKind::op);
  EXPECT_EQ(scope_named(tables, "IteratorGetNext:IteratorGetNext").kind, ScopeKind::data);
}

TEST(Xprof, ReadsATpusOperatorsAndSteps) {
  const Tables tables = read_chrome(
      trace_of({process(3, "/device:TPU:0"), thread(3, 1, "Steps"), thread(3, 2, "XLA Modules"),
                thread(3, 3, "XLA Ops"), range("", "5", 1, 20, "", on(3, 1)),
                range("", "jit_f", 1, 20, "", on(3, 2)), range("", "while.2", 1, 20, "", on(3, 3)),
                range("", "fusion.1", 2, 3, "", on(3, 3)), range("", "all-reduce.4", 6, 3, "", on(3, 3))}));
  EXPECT_EQ(tables.tasks.task_class,
            (TaskTable::Of<TaskClass>{TaskClass::compute, TaskClass::communication}));
  EXPECT_EQ(tables.steps.at(0).index, 5);
}

TEST(Horovod, ReadsCollectivesOnTheEpochClock) {
  const Tables tables = read_chrome(R"([
    {"name":"process_name","ph":"M","pid":0,"args":{"start_time_since_epoch_in_micros":1000}},
    {"ph":"B","name":"NEGOTIATE_ALLREDUCE","pid":1,"ts":1}, {"ph":"X","name":"3","pid":1,"ts":2,"dur":99999},
    {"ph":"E","pid":1,"ts":3}, {"ph":"B","name":"ALLREDUCE","pid":1,"ts":4},
    {"ph":"E","pid":1,"ts":9,"args":{"dtype":"float32","shape":"[2, 3]"}},)");
  EXPECT_EQ(scope_names(tables), (Names{"NEGOTIATE_ALLREDUCE", "ALLREDUCE"}));
  EXPECT_EQ(tables.end_ns, 1009000);
  EXPECT_EQ(tables.strings[tables.instants.at(0).name], "rank 3 ready");
  ASSERT_EQ(tables.collectives.size(), 1);
  EXPECT_EQ(tables.collectives[0].bytes, 24);
}

}  // namespace
}  // namespace opscope::test
