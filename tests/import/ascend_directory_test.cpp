#include "import/ascend_support.hpp"

namespace opscope::test {
namespace {

constexpr std::string_view kKernelsHeader =
    "Step Id,Task ID,Stream ID,Name,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data "
    "Types,aic_mac_ratio\n";

std::string kernel_details(std::string_view start_us = "100.125") {
  return fmt::format("{}1,7,2,MatMul,AI_CORE,{}\t,10,\"\"\"2,4;4,8\"\"\",FLOAT16;FLOAT16,0.5\n",
                     kKernelsHeader, start_us);
}

std::string trace_view(int64_t start_us = 100) {
  return array_of({range("cpu_op", "aten::mm", start_us - 10, 5, R"("Fwd thread id":0)"),
                   layer(kHardware, "Ascend Hardware"), hardware("AI_CORE", "MatMul", start_us, 10)});
}

std::string iteration(int index, int64_t start_us, int64_t pid) {
  return range(
      "Iteration Time", fmt::format("Iteration {}", index), start_us, 50,
      fmt::format(R"("Iteration ID":{},"FP Start":{},"BP End":{})", index, start_us + 5, start_us + 30),
      at(pid, 99));
}

TEST(AscendDirectory, FourFormsOfOneTaskCountOnceAndShareWhatTheyKnow) {
  const std::string output = "w_ascend_pt/ASCEND_PROFILER_OUTPUT/";
  const std::string msprof = "w_ascend_pt/PROF_1/mindstudio_profiler_output/";
  const Trace trace = read_files(
      {{output + "trace_view.json", trace_view()},
       {output + "kernel_details.csv", kernel_details()},
       {output + "l2_cache.csv", "Stream Id,Task Id,Hit Rate,Victim Rate\n2,7,N/A,0.25\n2,8,1,1\n"},
       {output + "step_trace_time.csv", "Step,Computing,Free\n1,999,999\n"},
       {output + "communication.json", R"({"step1": {"p2p": {}}})"},
       {msprof + "msprof_1.json", array_of({hardware("AI_CORE", "MatMul", 100, 10)})},
       {msprof + "op_summary_1.csv", kernel_details()},
       {"w_ascend_pt/profiler_info_5.json", R"({"config": {}, "rank_id": 5})"}});
  ASSERT_EQ(trace.ranks.size(), 1);
  const Tables& tables = trace.ranks[0];
  EXPECT_EQ(tables.rank, 5);
  EXPECT_EQ(task_lines(tables), Names{"MatMul compute 100000+10000"});
  EXPECT_EQ(task_shape(tables, 0), "float16[2,4], float16[4,8]");
  EXPECT_EQ(counter_lines(tables), (Names{"MatMul aic_mac_ratio=0.5", "MatMul l2_victim_rate=0.25"}));
  EXPECT_TRUE(trace.quality.complete);
  EXPECT_EQ(trace.quality.notes, Names{});
}

TEST(AscendDirectory, RanksComeApartAndTheirWindowsJoinInTimeOrder) {
  const Trace trace = read_files({{"a/ASCEND_PROFILER_OUTPUT/x", trace_view(900)},
                                  {"a/profiler_info_1.json", "{}"},
                                  {"b/ASCEND_PROFILER_OUTPUT/x", trace_view(100)},
                                  {"b/profiler_info_1.json", "{}"},
                                  {"job_rank0/ASCEND_PROFILER_OUTPUT/x", trace_view(100)}});
  ASSERT_EQ(trace.ranks.size(), 2);
  EXPECT_EQ(task_lines(trace.ranks[0]), Names{"MatMul compute 100000+10000"});
  EXPECT_EQ(task_lines(trace.ranks[1]),
            (Names{"MatMul compute 100000+10000", "MatMul compute 900000+10000"}));
}

TEST(AscendDirectory, TablesOfOneTimeInOneDirectoryAreRanks) {
  const Trace trace = read_files(
      {{"kernel_details_0.csv", kernel_details("100")}, {"kernel_details_1.csv", kernel_details("100.5")}});
  ASSERT_EQ(trace.ranks.size(), 2);
  EXPECT_EQ(task_lines(trace.ranks[1]), Names{"MatMul compute 100500+10000"});
}

TEST(AscendDirectory, MsprofRepeatsItsTasksAndStepsAcrossFiles) {
  const std::string place = "PROF_1/device_3/timeline/";
  const std::string steps =
      array_of({layer(99, "Step Trace"), iteration(1, 90, 99), iteration(2, 190, 99), iteration(3, 290, 99)});
  const std::string infer = range("", "GE@Infer", 80, 70, "", at(7, 1));
  const Trace trace = read_files(
      {{place + "msprof_3_1.json",
        array_of({layer(kHardware, "Ascend Hardware"), layer(7, "CANN"), infer, iteration(1, 90, kHardware),
                  hardware("AI_CORE", "A", 100, 10)})},
       {place + "ge_3_1.json", array_of({infer})},
       {place + "task_time_3_1.json", array_of({hardware("AI_CORE", "A", 100, 10)})},
       {place + "task_time_3_2.json", array_of({hardware("AI_CORE", "A", 200, 10)})},
       {place + "step_trace_3_1.json", steps},
       {place + "step_trace_3_2.json", steps},
       {"ascend_timeline_display_3.json", array_of({range("", "Default/A-op1", 100, 10, "", at(3, 2))})}});
  ASSERT_EQ(trace.ranks.size(), 1);
  const Tables& tables = trace.ranks[0];
  EXPECT_EQ(tables.rank, 3);
  EXPECT_EQ(task_lines(tables), (Names{"A compute 100000+10000", "A compute 200000+10000"}));
  EXPECT_EQ(tables.tasks.device.at(1), 3);
  EXPECT_EQ(scope_names(tables), Names{"GE@Infer"});
  ASSERT_EQ(tables.steps.size(), 3);
  EXPECT_EQ(tables.steps[1].index, 2);
  EXPECT_EQ(tables.steps[1].forward_start_ns, 195000);
  EXPECT_EQ(tables.steps[1].backward_end_ns, 220000);
  EXPECT_EQ(std::ranges::count(tables.steps, true, &StepRow::in_gap), 1);
  EXPECT_NE(tables.quality.notes.at(0).find("1 of its 3 steps have no tasks"), std::string::npos);
}

TEST(AscendDirectory, TheTableMakesUpForACutTimeline) {
  const std::string whole = trace_view();
  const Trace trace = read_files(
      {{"trace_view.json", whole.substr(0, whole.size() - 30)}, {"kernel_details.csv", kernel_details()}});
  EXPECT_EQ(task_lines(trace.ranks.at(0)), Names{"MatMul compute 100125+10000"});
  EXPECT_EQ(scope_names(trace.ranks.at(0)), Names{"aten::mm"});
  EXPECT_FALSE(trace.quality.complete);
}

TEST(AscendDirectory, ASpoiledOrForeignTableIsNamedAndNeverDoublesTheTasks) {
  for (const char* start : {"1.73641E+15", "5000"}) {
    const Trace trace =
        read_files({{"trace_view.json", trace_view()}, {"kernel_details.csv", kernel_details(start)}});
    EXPECT_EQ(task_lines(trace.ranks.at(0)), Names{"MatMul compute 100000+10000"});
    EXPECT_NE(trace.quality.notes.at(0).find("kernel_details.csv"), std::string::npos);
  }
}

TEST(AscendDirectory, MemoryTablesGiveAllocationsAndLevels) {
  const Trace trace = read_files(
      {{"trace_view.json", trace_view()},
       {"operator_memory.csv",
        "Name,Size(KB),Allocation Time(us),Release Time(us),Allocation Total Allocated(MB),Release Total "
        "Allocated(MB),Device Type\n"
        "aten::mm,1.5,92.001\t,130\t,2.5,2,NPU:1\n,4,,120,,2.25,NPU:1\n"},
       {"memory_record.csv",
        "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type\nAPP,95\t,,3,NPU:1\n"}});
  const Tables& tables = trace.ranks.at(0);
  ASSERT_EQ(tables.allocations.size(), 3);
  const Allocation& first = tables.allocations[0];
  EXPECT_EQ(std::tuple(first.time_ns, first.device, first.bytes, first.allocated_bytes),
            std::tuple(92001, 1, 1536, 2621440));
  EXPECT_EQ(first.thread, scope_named(tables, "aten::mm").thread);
  EXPECT_EQ(tables.allocations[1].bytes, -4096);
  EXPECT_NE(tables.allocations[1].address, first.address);
  EXPECT_EQ(tables.allocations[2].address, first.address);
  ASSERT_EQ(tables.counters.size(), 1);
  EXPECT_EQ(tables.strings[tables.counters[0].name], "NPU:1 APP reserved bytes");
  EXPECT_EQ(tables.counters[0].value, 3 << 20);
}

TEST(AscendDirectory, ATraceThatOnlySharesSomeWordsIsNotClaimed) {
  const Tables tables =
      read_one(array_of({layer(1, "TaskScheduler"),
                         range("enqueue", "send", 1, 5, R"("TaskType":"io","fullname":"mail.send")")}));
  EXPECT_EQ(tables.producer, "Chrome trace");
}

TEST(AscendDirectory, ANamedTimelineMayHaveTextBeforeIt) {
  const TempDir directory;
  Progress progress;
  const Trace trace =
      read_trace({directory.write("pasted.json", "# from the cluster\n" + trace_view())}, progress);
  EXPECT_EQ(task_lines(trace.ranks.at(0)), Names{"MatMul compute 100000+10000"});
}

TEST(AscendDirectory, KinetoTracesAreLeftToTheirOwnReader) {
  const Tables tables =
      read_one(array_of({range("cpu_op", "aten::mm", 1, 5, R"("External id":1,"Fwd thread id":0)")}));
  EXPECT_EQ(tables.producer, "PyTorch (Kineto)");
}

TEST(AscendDirectory, ATimelineIsKnownWhateverItBeginsWith) {
  const Names counters(2000, R"({"ph":"C","name":"PTA","ts":"1","pid":1,"args":{"Allocated":1}})");
  const std::string timeline = fmt::format("[{},{}", fmt::join(counters, ","), trace_view().substr(1));
  const std::string output = "w_ascend_pt/ASCEND_PROFILER_OUTPUT/";
  for (const std::string& table : {std::string(), kernel_details()}) {
    const Trace trace = read_files({{output + "trace_view.json", timeline},
                                    {output + "kernel_details.csv", table},
                                    {"w_ascend_pt/profiler_info_5.json", "{}"}});
    ASSERT_EQ(trace.ranks.size(), 1);
    EXPECT_EQ(trace.ranks[0].rank, 5);
    EXPECT_EQ(task_lines(trace.ranks[0]), Names{"MatMul compute 100000+10000"});
    EXPECT_EQ(scope_names(trace.ranks[0]), Names{"aten::mm"});
  }
}

}  // namespace
}  // namespace opscope::test
