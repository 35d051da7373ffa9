#include "import/ascend_support.hpp"

namespace opscope::test {
namespace {

TEST(MindSpore, TheOldTimelineIsReadByItsFixedIds) {
  const Trace trace = read_files(
      {{"ascend_timeline_display_9.json",
        array_of(
            {range("", "stream_520_parallel_0", 5, 9, "", at(10000, 520)),
             range(
                 "", "MatMul-op4", 0, 2,
                 R"("fullname":"Default/MatMul-op4","input_0":{"data_type":"NUMBER_TYPE_FLOAT16","shape":"2,3"},)"
                 R"("input_1":{"data_type":"INT32","shape":[4]},"output_0":{"data_type":"INT32","shape":"9"})",
                 at(1, 519)),
             range("", "Default/DropoutGenMask-op1", 2, 1, "", at(9000, 4)),
             range("", "Default/AllGather-op7", 3, 1, "", at(1, 519)),
             range("", "StreamRecv-op202", 4, 9, "", at(1, 519)),
             range("", "free_time", 0, 99, "", at(12000, 8002)),
             range("", "Default", 0, 99, "", at(1, 100001)), range("", "3", 0, 20, "", at(1, 100000)),
             range("", "Default/Cast-op2", 1, 1, "", at(11000, 100003))})}});
  const Tables& tables = trace.ranks.at(0);
  EXPECT_EQ(tables.producer, "MindSpore");
  EXPECT_EQ(tables.rank, 9);
  EXPECT_EQ(task_lines(tables),
            (Names{"stream_520_parallel_0 communication 5000+9000", "MatMul-op4 compute 0+2000",
                   "Default/DropoutGenMask-op1 compute 2000+1000",
                   "Default/AllGather-op7 communication 3000+1000"}));
  EXPECT_EQ(tables.tasks.device, TaskTable::Of<int32_t>(4, 1));
  EXPECT_EQ(task_shape(tables, 1), "float16[2,3], int32[4]");
  EXPECT_EQ(scope_names(tables), Names{"Default/Cast-op2"});
  ASSERT_EQ(tables.steps.size(), 1);
  EXPECT_EQ(tables.steps[0].index, 3);
}

TEST(MindSpore, TheOldGpuTimelineHasOperatorsBesideItsKernels) {
  const Tables tables = read_one(array_of({range("", "Conv2D-op1", 1, 5, "", R"("pid":0,"tid":"GpuOps")"),
                                           range("", "volta_sgemm", 2, 3, "", R"("pid":0,"tid":"Stream #7")"),
                                           range("", "MemcpyHtoD", 6, 1, "", at(13000, 7))}));
  EXPECT_EQ(task_lines(tables), (Names{"volta_sgemm compute 2000+3000", "MemcpyHtoD memory 6000+1000"}));
  EXPECT_EQ(tables.tasks.stream.at(0), 7);
  EXPECT_EQ(scope_named(tables, "Conv2D-op1").kind, ScopeKind::op);
}

TEST(MindSpore, TheCurrentTimelineLinksTasksAndLeavesOutItsScopeLayer) {
  const std::string launch = "Kernel::KernelLaunch::Default/Add-op0";
  const Tables tables = read_one(array_of(
      {layer(1, "MindSpore"), layer(2, "CPU OP"), layer(4, "Scope Layer"), range("", "ProfilerStep#2", 1, 90),
       range("", launch, 10, 5, R"("Input Dims":"2,2;2","Input type":"Float32;Int64")"),
       range("", "Kernel::StreamSync::Default", 20, 9),
       R"({"ph":"X","name":"MatMul","pid":2,"tid":0,"ts":"40.000","dur":"36.077","cat":"","args":{"type":"HostCpuOps"}})",
       range("", "Default", 1, 80, "", at(4, 0)), hardware("AI_CORE", "Add", 21, 2),
       flow('s', "async_npu", "21.000", 10, at(1, 1)),
       flow('f', "async_npu", "21.000", 21, at(kHardware, 2))}));
  EXPECT_EQ(tables.producer, "MindSpore");
  EXPECT_EQ(scope_names(tables), (Names{launch, "Kernel::StreamSync::Default", "MatMul"}));
  EXPECT_EQ(launches(tables), Names{"Add <- " + launch});
  EXPECT_EQ(tables.strings[scope_named(tables, launch).shape], "float32[2,2], int64[2]");
  EXPECT_TRUE(scope_named(tables, "Kernel::StreamSync::Default").flags.synchronizes);
  EXPECT_EQ(scope_named(tables, "MatMul").end_ns, 76077);
  EXPECT_EQ(scope_named(tables, "MatMul").kind, ScopeKind::op);
  EXPECT_EQ(tables.steps.at(0).index, 2);
}

}  // namespace
}  // namespace opscope::test
