#include <map>
#include <protozero/pbf_writer.hpp>
#include <variant>

#include "base/text.hpp"
#include "import/ascend_support.hpp"
#include "import/xplane/xplane_reader.hpp"

namespace opscope::test {
namespace {

using protozero::pbf_writer;
using Stats = std::vector<std::pair<std::string, std::variant<int64_t, std::string>>>;

struct XEvent {
  std::string name;
  int64_t offset_ns;
  int64_t duration_ns;
  Stats stats;
};

struct XLine {
  std::string name;
  std::vector<XEvent> events;
  int64_t timestamp_ns = 0;
};

// An XSpace of one plane. Such spaces join by being written one after another.
std::string plane(const std::string& name, const std::vector<XLine>& lines, const Stats& stats = {}) {
  std::map<std::string, int64_t> event_ids, stat_ids;
  const auto id_in = [](auto& ids, const std::string& text) {
    return ids.try_emplace(text, ids.size() + 1).first->second;
  };
  const auto add_stats = [&](pbf_writer& parent, int tag, const Stats& all) {
    for (const auto& [key, value] : all) {
      pbf_writer stat(parent, tag);
      stat.add_int64(1, id_in(stat_ids, key));
      const auto* number = std::get_if<int64_t>(&value);
      stat.add_int64(number ? 4 : 7, number ? *number : id_in(stat_ids, std::get<std::string>(value)));
    }
  };
  std::string bytes;
  pbf_writer space(bytes);
  pbf_writer message(space, 1);
  message.add_string(2, name);
  for (const XLine& line : lines) {
    pbf_writer line_message(message, 3);
    line_message.add_int64(1, &line - lines.data() + 1);
    line_message.add_string(2, line.name);
    line_message.add_int64(3, line.timestamp_ns);
    for (const XEvent& event : line.events) {
      pbf_writer event_message(line_message, 4);
      event_message.add_int64(1, id_in(event_ids, event.name));
      event_message.add_int64(2, event.offset_ns * 1000);
      event_message.add_int64(3, event.duration_ns * 1000);
      add_stats(event_message, 4, event.stats);
    }
  }
  for (const auto& [key, value] : stats) id_in(stat_ids, key);
  add_stats(message, 6, stats);
  for (const auto& [tag, ids] : {std::pair(4, &event_ids), std::pair(5, &stat_ids)}) {
    for (const auto& [text, id] : *ids) {
      pbf_writer entry(message, tag);
      entry.add_int64(1, id);
      pbf_writer(entry, 2).add_string(2, text);
    }
  }
  message.commit();
  return bytes;
}

std::string host_plane(const std::vector<XEvent>& events) { return plane("/host:CPU", {{"python", events}}); }
Stats correlated(int64_t id) { return {{"correlation_id", id}}; }
Stats produces(int64_t type, int64_t id) { return {{"_pt", type}, {"_p", id}}; }
Stats consumes(int64_t type, int64_t id) { return {{"_ct", type}, {"_c", id}}; }

TEST(XPlane, AGpusStreamsGiveTasksAndItsDerivedLinesDoNot) {
  const Tables tables = read_one(
      host_plane({{"cuNeverSeenBefore", 10, 2, correlated(1)},
                  {"cuGraphLaunch", 30, 2, correlated(2)},
                  {"cuStreamSynchronize", 40, 9, correlated(3)}}) +
      plane("/device:GPU:3",
            {{"Stream #7(Compute,MemcpyH2D)",
              {{"fusion", 9, 5, correlated(1)},
               {"a", 33, 5, correlated(2)},
               {"ncclDevKernel_AllReduce", 35, 5, correlated(2)},
               {"MemcpyH2D", 50, 0, {{"memcpy_details", "kind_src:pinned size:4096 dest:0 async:1"}}},
               {"Memset", 60, 1, {{"Memset_details", "kind:device num_bytes:64 async:1"}}},
               {"cuMemAlloc", 70, 1, {{"memalloc_details", "num_bytes:64"}}},
               {"lost", 0, 0, correlated(1)}}},
             {"XLA Ops", {{"fusion", 9, 5}}},
             {"XLA Modules", {{"jit_f", 9, 50}}},
             {"Steps", {{"train 12", 9, 60}}}}));
  EXPECT_EQ(task_lines(tables),
            (Names{"fusion compute 9+5", "a compute 33+5", "ncclDevKernel_AllReduce communication 35+5",
                   "MemcpyH2D memory 50+0", "Memset memory 60+1"}));
  EXPECT_EQ(launches(tables),
            (Names{"fusion <- cuNeverSeenBefore", "a <- cuGraphLaunch",
                   "ncclDevKernel_AllReduce <- cuGraphLaunch", "MemcpyH2D <- none", "Memset <- none"}));
  EXPECT_EQ(tables.tasks.bytes, (TaskTable::Of<int64_t>{-1, -1, -1, 4096, 64}));
  EXPECT_EQ(tables.tasks.device.at(0), 3);
  EXPECT_EQ(tables.quality.clock_skew_ns, 1);
  EXPECT_EQ(losses(tables.quality), Names{"untimed-task 1"});
  EXPECT_TRUE(scope_named(tables, "cuStreamSynchronize").flags.synchronizes);
  EXPECT_EQ(scope_named(tables, "cuNeverSeenBefore").kind, ScopeKind::runtime);
  EXPECT_EQ(tables.steps.at(0).index, 12);
}

TEST(XPlane, AWaitOnAStreamsLineTellsItsCallWhichStream) {
  const Tables tables = read_one(
      host_plane(
          {{"hipStreamWaitEvent", 10, 2, correlated(1)}, {"hipStreamSynchronize", 20, 30, correlated(2)}}) +
      plane(
          "/device:GPU:0",
          {{"Stream #1(Compute)", {{"fusion", 9, 5}, {"hipStreamSynchronize", 20, 30, correlated(2)}}},
           {"Stream #2(Compute)",
            {{"hipStreamWaitEvent", 10, 2, correlated(1)}, {"hipStreamWaitEvent", 15, 2, correlated(9)}}}}));
  Names stated;
  for (const Argument& argument : tables.arguments) {
    stated.push_back(concat(tables.strings[tables.scopes.name[argument.scope]], " ",
                            tables.strings[argument.key], " ", std::to_string(argument.integer)));
  }
  EXPECT_EQ(stated, (Names{"hipStreamSynchronize awaited_stream 1", "hipStreamWaitEvent waiting_stream 2"}));
  EXPECT_EQ(task_lines(tables), Names{"fusion compute 9+5"});
}

TEST(XPlane, ATpusOperatorsGoToTheCallThatAskedForTheirProgram) {
  const Tables tables = read_one(
      plane(
          "/device:TPU:1",
          {{"XLA Modules", {{"jit_f(1)", 100, 100, consumes(12, 77)}}},
           {"XLA Ops",
            {{"%while.1 = (s32[], f32[8]{0}) while((s32[], f32[8]{0}) %t), body=%b", 100, 100},
             {"%copy-start.2 = (f32[8]{0:T(8)S(1)}, f32[8]{0}, u32[]) copy-start(f32[8]{0:T(8)} %p)", 101, 1},
             {"%fusion = bf16[2]{0} fusion(bf16[2,4]{1,0:T(8,128)} %a, /*index=1*/pred[] %b), kind=kLoop",
              102, 10},
             {"%copy-done.9 = f32[8]{0} copy-done((f32[8]{0}, f32[8]{0}, u32[]) %copy-start.2)", 112, 8},
             {"%psum.3 = s32[5]{0} all-reduce(s32[5]{0} %x), channel_id=1", 130, 5},
             {"add.4", 300, 5}}},
           {"Async XLA Ops", {{"copy-start.2", 101, 19}}}}) +
      plane("/host:CPU",
            {{"python", {{"Execute", 10, 5, produces(5, 1)}, {"Execute again", 50, 5, produces(5, 2)}}},
             {"worker",
              {{"Scheduled", 60, 9, consumes(5, 1)}, {"DoEnqueueProgram", 62, 2, produces(12, 77)}}}}));
  EXPECT_EQ(task_lines(tables), (Names{"copy-start.2 memory 101+19", "fusion compute 102+10",
                                       "psum.3 communication 130+5", "add.4 compute 300+5"}));
  EXPECT_EQ(launches(tables),
            (Names{"copy-start.2 <- Execute", "fusion <- Execute", "psum.3 <- Execute", "add.4 <- none"}));
  EXPECT_EQ(task_shape(tables, 1), "bfloat16[2,4], bool[]");
  EXPECT_EQ(tables.tasks.bytes.at(0), 32);
  EXPECT_EQ(collective_lines(tables), Names{"all-reduce group= sequence=-1 bytes=20"});
}

TEST(XPlane, HostEventsGetKindsShapesStepsAndArguments) {
  const Tables tables =
      read_one(host_plane({{"train", 1, 99, {{"_r", 1}, {"step_num", 5}}},
                           {"$api.py:1 f", 2, 1},
                           {"backend_compile", 10, 10},
                           {"dce", 11, 1},
                           {"mine", 21, 1, {{"batch", 3}}},
                           {"dense/MatMul:MatMul", 30, 5, {{"shape", "(half[32,10];int32[])"}}},
                           {"IteratorGetNext:IteratorGetNext", 40, 5},
                           {"psum.7", 50, 5, {{"hlo_op", "psum.7"}}},
                           {"jit_f:XLA GPU module", 60, 1},
                           {"mark", 70, 0}}));
  Names kinds;
  for (const ScopeKind kind : tables.scopes.kind) kinds.emplace_back(KindNames()[kind]);
  EXPECT_EQ(kinds,
            (Names{"user", "python", "compile", "compile", "user", "op", "data", "communication", "user"}));
  EXPECT_EQ(tables.strings[scope_named(tables, "dense/MatMul:MatMul").shape], "float16[32,10], int32[]");
  EXPECT_EQ(tables.steps.at(0).index, 5);
  EXPECT_EQ(tables.strings[tables.steps[0].label], "train");
  EXPECT_EQ(name_of(tables, tables.arguments.at(1).scope), "mine");
  EXPECT_EQ(tables.arguments[1].integer, 3);
  EXPECT_EQ(tables.instants.size(), 1);
}

TEST(XPlane, ACpuOperatorLastsUntilItsEndMarker) {
  const auto op = [](const char* name, int64_t id) {
    return Stats{{"hlo_op", name}, {"_pt", 0}, {"_p", id}};
  };
  const Tables tables = read_one(plane("/host:CPU", {{"main",
                                                      {{"add", 10, 5, op("add", 1)},
                                                       {"end: add", 16, 1, consumes(0, 1)},
                                                       {"dot", 20, 1, op("dot", 2)},
                                                       {"PjRtBuffer::Await", 30, 1, produces(0, 3)},
                                                       {"PjRtBuffer::Await", 95, 1, consumes(0, 3)}}},
                                                     {"pool", {{"end: dot", 90, 1, consumes(0, 2)}}}}));
  EXPECT_EQ(scope_names(tables), (Names{"add", "dot", "PjRtBuffer::Await"}));
  EXPECT_EQ(tables.scopes.end_ns, (ScopeTable::Of<int64_t>{15, 90, 95}));
  EXPECT_TRUE(scope_named(tables, "dot").flags.asynchronous);
  EXPECT_TRUE(scope_named(tables, "PjRtBuffer::Await").flags.synchronizes);
}

TEST(XPlane, AReleaseWithoutASizeGetsItsBlocks) {
  const Tables tables =
      read_one(host_plane({{"MemoryAllocation",
                            1,
                            0,
                            {{"allocator_name", "GPU_6_bfc"},
                             {"addr", 64},
                             {"allocation_bytes", 256},
                             {"bytes_allocated", 1024}}},
                           {"MemoryAllocation",
                            2,
                            0,
                            {{"allocator_name", "gpu_host_bfc"}, {"addr", 64}, {"allocation_bytes", 8}}},
                           {"MemoryDeallocation", 3, 0, {{"index_on_host", 6}, {"addr", 64}}}}));
  Names lines;
  for (const Allocation& row : tables.allocations)
    lines.push_back(fmt::format("{} {} {}", row.device, row.bytes, row.allocated_bytes));
  EXPECT_EQ(lines, (Names{"6 256 1024", "-1 8 -1", "6 -256 -1"}));
}

TEST(XPlane, TimesAreSinceTheEpochEitherWay) {
  constexpr int64_t kStartNs = 1757516928109201518;
  const Tables tables = read_one(plane("/device:GPU:0", {{"Stream #1", {{"relative", 1, 1}}, 10},
                                                         {"Stream #2", {{"absolute", 1, 1}}, kStartNs + 20},
                                                         {"Stream #3", {{"far", 1, 1}}, INT64_MAX}}) +
                                 plane("Task Environment", {}, {{"profile_start_time", kStartNs}}));
  EXPECT_EQ(task_lines(tables, kStartNs), (Names{"relative compute 11+1", "absolute compute 21+1"}));
  EXPECT_EQ(losses(tables.quality), Names{"untimed-task 1"});
}

TEST(XPlane, ACutAnywhereKeepsWhatCameBefore) {
  const std::string host = host_plane({{"call", 1, 1, correlated(1)}});
  const std::string whole =
      host + plane("/device:GPU:0", {{"Stream #1(MemcpyD2D)", {{"a", 5, 1, correlated(1)}, {"b", 7, 1}}}});
  size_t tasks = 0;
  for (size_t size = host.size() + 1; size < whole.size(); ++size) {
    const Tables tables = read_xplane("cut", whole.substr(0, size));
    EXPECT_FALSE(tables.quality.complete) << size;
    EXPECT_EQ(scope_names(tables), Names{"call"}) << size;
    EXPECT_GE(tables.tasks.size(), tasks) << size;
    tasks = tables.tasks.size();
    for (const TaskClass task_class : tables.tasks.task_class)
      EXPECT_EQ(task_class, TaskClass::memory) << size;
  }
  EXPECT_EQ(tasks, 2);
  EXPECT_NE(refusal_of(host.substr(0, 16)).find("cut short"), std::string::npos);
}

TEST(XPlane, ADamagedEventCostsOnlyItself) {
  std::string bytes = host_plane({{"a", 1, 1}, {"b", 2, 1}, {"c", 4, 1}});
  // The second event begins with its name's id, 2, and its offset's tag. No field has wire type 7.
  bytes.at(bytes.find("\x08\x02\x10")) = '\x0f';
  const Tables tables = read_one(bytes);
  EXPECT_EQ(scope_names(tables), (Names{"a", "c"}));
  EXPECT_EQ(losses(tables.quality), Names{"malformed-event 1"});
  EXPECT_FALSE(tables.quality.complete);
}

TEST(XPlane, HostsAreRanksAndTheirChromeTracesAreNotReadAgain) {
  const std::string json = trace_of({layer(701, "/host:CPU"), range("", "a", 1, 1)});
  const Trace trace = read_files({{"run/host10.xplane.pb", host_plane({{"ten", 1, 9}})},
                                  {"run/host2.xplane.pb", host_plane({{"two", 2, 9}})},
                                  {"run/host2.trace.json", json},
                                  {"run/perfetto_trace.json", json},
                                  {"run/ALL_HOSTS.op_stats.pb", "\x0a\x02\x08\x01"}});
  ASSERT_EQ(trace.ranks.size(), 2);
  EXPECT_EQ(scope_names(trace.ranks[0]), Names{"two"});
  EXPECT_EQ(scope_names(trace.ranks[1]), Names{"ten"});
}

}  // namespace
}  // namespace opscope::test
