#include "import/nsight/event_tables.hpp"

#include <fmt/format.h>

#include "import/nsight/event_waits.hpp"
#include "import/ranges/gpu_work.hpp"
#include "import/ranges/range_names.hpp"

namespace opscope::nsight {
namespace {

using database::EventTable;
using database::Mark;
using database::Row;

enum TableKind : uint8_t {
  kCalls,
  kNvtx,
  kLibraryCalls,
  kMpiCalls,
  kAllocations,
  kKernels,
  kCopies,
  kFills,
  kGraphs,
  kWaits,
  kEventRecords
};

// Of ENUM_NSYS_EVENT_TYPE.
enum NvtxType : uint8_t { kNvtxMark = 34, kNvtxPushPop = 59, kNvtxStartEnd = 60 };
// A second row around a call, which holds its backtrace.
constexpr int64_t kBacktraceClass = 67;

// The words are those of PyTorch's profiler, so that traces of both can be compared.
constexpr std::string_view kCopyWords[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD",
                                           "DtoA",    "DtoD", "HtoH", "PtoP", "HtoD", "DtoH", "DtoD"};
constexpr std::string_view kMemoryWords[] = {"Pageable", "Pinned",        "Device",        "Array",
                                             "Managed",  "Device Static", "Managed Static"};

std::string_view word_at(std::span<const std::string_view> words, int64_t number) {
  return number >= 0 && number < std::ssize(words) ? words[static_cast<size_t>(number)] : "Unknown";
}

std::string_view nvtx_text(const Session& session, const Row& row) {
  return row.is_null(4) ? session.strings()[row.integer_or(5, -1)] : row.text(4);
}

LaunchKey launch_key(const Mark& mark) { return {0, static_cast<uint64_t>(mark.keys[database::kLaunch])}; }

class NsightPiece final : public database::PieceReader {
 public:
  NsightPiece(const Session& session, TablesBuilder& builder) : session_(session), builder_(builder) {}

  void add(const EventTable& table, const Row& row, const Mark& mark, ThreadId thread) override {
    const Row more = row.from(table.marked.size());
    switch (table.kind) {
      case kCalls:
        return add_call(more.integer_or(0, -1), mark, thread);
      case kNvtx:
        return add_nvtx(row, mark, thread);
      case kLibraryCalls:
      case kMpiCalls:
        return add_library_call(table, more, mark, thread);
      case kAllocations:
        return add_allocation(more, mark);
      case kWaits:
        return waits_.add_wait(mark.keys[database::kDetail], more);
      case kEventRecords:
        return waits_.add_record(mark.keys[database::kDetail], more);
      default:
        return add_task(table, more, mark);
    }
  }

  void finish() override {
    finish_gpu_work(builder_);
    waits_.add_arguments(builder_);
  }

 private:
  ScopeId add_scope(ScopeRow row, const Mark& mark, ThreadId thread) {
    row.start_ns = mark.start_ns;
    row.end_ns = mark.end_ns;
    row.thread = thread;
    row.flags.unfinished = mark.is_unfinished;
    return builder_.add_scope(row);
  }

  void add_call(int64_t name, const Mark& mark, ThreadId thread) {
    const ScopeId scope = add_scope(
        calls_.get(name, [&] { return call_named(session_.strings()[name], builder_); }), mark, thread);
    // Correlation ids repeat across processes, and only a rank's main process has tasks.
    if (mark.keys[database::kLaunch] == database::kNoKey ||
        mark.pid != builder_.tables().processes.front().pid)
      return;
    builder_.offer_launch(launch_key(mark), scope);
    waits_.add_call(mark.keys[database::kLaunch], scope);
  }

  void add_nvtx(const Row& row, const Mark& mark, ThreadId thread) {
    if (row.integer(3) == kNvtxMark)
      return builder_.tables().instants.push_back(
          {mark.start_ns, builder_.intern(nvtx_text(session_, row)), thread});
    ScopeRow scope = range_named(mark.range_name, builder_);
    scope.flags.asynchronous = row.integer(3) == kNvtxStartEnd;
    add_scope(scope, mark, thread);
  }

  void add_library_call(const EventTable& table, const Row& row, const Mark& mark, ThreadId thread) {
    add_scope({.name = builder_.intern(session_.strings()[row.integer_or(0, -1)]),
               .kind = table.kind == kMpiCalls ? ScopeKind::communication : ScopeKind::op},
              mark, thread);
  }

  void add_allocation(const Row& row, const Mark& mark) {
    constexpr int64_t kLastHostKind = 1, kRelease = 1;
    const int64_t bytes = std::max<int64_t>(row.integer(2), 0);
    builder_.tables().allocations.push_back(
        {.time_ns = mark.start_ns,
         .device = row.integer(3) <= kLastHostKind ? Allocation::kHost : static_cast<int32_t>(row.integer(0)),
         .address = static_cast<uint64_t>(row.integer(1)),
         .bytes = row.integer(4) == kRelease ? -bytes : bytes});
  }

  TaskRow named_task(const EventTable& table, const Row& row) {
    if (table.kind == kKernels) {
      const int64_t name = row.integer_or(1, row.integer_or(2, -1));
      return kernels_.get(name, [&] { return kernel_named(session_.strings()[name], builder_); });
    }
    if (table.kind == kGraphs) return {.name = builder_.intern(fmt::format("CUDA graph {}", row.integer(1)))};
    const auto memory = [&](size_t column) { return word_at(kMemoryWords, row.integer_or(column, -1)); };
    const std::string name =
        table.kind == kFills
            ? fmt::format("Memset ({})", memory(2))
            : fmt::format("Memcpy {} ({} -> {})", word_at(kCopyWords, row.integer(2)), memory(3), memory(4));
    return {.name = builder_.intern(name),
            .task_class = TaskClass::memory,
            .bytes = std::max(row.integer_or(1, kUnknown), kUnknown)};
  }

  void add_task(const EventTable& table, const Row& row, const Mark& mark) {
    TaskRow task = named_task(table, row);
    task.start_ns = mark.start_ns;
    task.end_ns = mark.end_ns;
    task.device = mark.device;
    task.stream = row.integer(0);
    const TaskId id = builder_.add_task(task);
    if (mark.keys[database::kLaunch] != database::kNoKey) builder_.seek_launch(launch_key(mark), id);
    if (table.kind != kKernels) return;
    const auto size = [&](size_t column) { return static_cast<uint32_t>(row.integer(column)); };
    const Geometry geometry{
        {size(3), size(4), size(5)}, {size(6), size(7), size(8)}, size(9), size(10) + size(11)};
    if (geometry.grid[0] > 0) builder_.set_geometry(id, geometry);
  }

  const Session& session_;
  TablesBuilder& builder_;
  database::ByNumber<ScopeRow> calls_;
  database::ByNumber<TaskRow> kernels_;
  EventWaits waits_;
};

}  // namespace

std::vector<EventTable> event_tables() {
  using Holds = EventTable::Holds;
  std::vector<EventTable> tables;
  const auto add = [&](std::string name, Holds holds, TableKind kind, database::Columns marked,
                       database::Columns others) {
    const bool by_thread = std::ranges::count(marked, "globalTid") > 0;
    tables.push_back({std::move(name), holds, kind, 0, std::move(marked), std::move(others),
                      fmt::format("(coalesce(global{}, 0) >> 24 & {})", by_thread ? "Tid" : "Pid", kIdMask)});
  };
  const auto add_tasks = [&](std::string_view name, TableKind kind, database::Columns others) {
    others.insert(others.begin(), "streamId");
    add(fmt::format("CUPTI_ACTIVITY_KIND_{}", name), Holds::tasks, kind,
        {"!start", "!end", "globalPid", "correlationId", "deviceId"}, std::move(others));
  };
  const auto add_ranges = [&](std::string name, TableKind kind, std::string_view name_column) {
    add(std::move(name), Holds::host_events, kind, {"!start", "!end", "globalTid"}, {name_column});
  };
  add("NVTX_EVENTS", Holds::host_events, kNvtx,
      {"!start", "!end", "globalTid", "!eventType", "?text", "?textId"}, {});
  for (const char* name : {"CUBLAS_EVENTS", "CUDNN_EVENTS"}) add_ranges(name, kLibraryCalls, "nameId");
  for (const char* name :
       {"MPI_COLLECTIVES_EVENTS", "MPI_P2P_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS"})
    add_ranges(name, kMpiCalls, "textId");
  add("CUPTI_ACTIVITY_KIND_RUNTIME", Holds::host_events, kCalls,
      {"!start", "!end", "globalTid", "correlationId", "?eventClass"}, {"nameId"});
  add("CUDA_GPU_MEMORY_USAGE_EVENTS", Holds::host_events, kAllocations, {"!start", "?start", "globalPid"},
      {"deviceId", "address", "!bytes", "memKind", "!memoryOperationType"});
  add_tasks("KERNEL", kKernels,
            {"demangledName", "?shortName", "?gridX", "?gridY", "?gridZ", "?blockX", "?blockY", "?blockZ",
             "?registersPerThread", "?staticSharedMemory", "?dynamicSharedMemory"});
  add_tasks("MEMCPY", kCopies, {"bytes", "copyKind", "?srcKind", "?dstKind"});
  add_tasks("MEMSET", kFills, {"bytes", "?memKind"});
  add_tasks("GRAPH_TRACE", kGraphs, {"graphId"});
  add("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", Holds::details, kWaits, {"globalPid", "!correlationId"},
      {"streamId", "eventId", "syncType"});
  add("CUPTI_ACTIVITY_KIND_CUDA_EVENT", Holds::details, kEventRecords, {"globalPid", "!correlationId"},
      {"streamId", "eventId"});
  return tables;
}

bool mark_row(const Session& session, const EventTable& table, const Row& row, Mark& mark) {
  if (table.holds == EventTable::Holds::details) {
    mark.pid = pid_in(row.integer(0));
    mark.keys[database::kDetail] = row.integer(1);
    return true;
  }
  const int64_t start = row.integer(0), end = row.integer(1), global_id = row.integer(2);
  mark.start_ns = session.time_of(start);
  mark.end_ns = session.time_of(end);
  mark.pid = pid_in(global_id);
  if (table.holds == EventTable::Holds::tasks) {
    if (start == 0 && end == 0) mark.start_ns = mark.end_ns = 0;
    if (const int64_t correlation = row.integer(3); correlation != 0)
      mark.keys[database::kLaunch] = correlation;
    mark.device = static_cast<int32_t>(row.integer(4));
    return true;
  }
  if (table.kind != kAllocations) mark.tid = tid_in(global_id);
  if (table.kind == kCalls) {
    if (const int64_t correlation = row.integer(3); correlation != 0)
      mark.keys[database::kLaunch] = mark.keys[database::kDetail] = correlation;
    return row.integer(4) != kBacktraceClass;
  }
  if (table.kind != kNvtx) return true;
  const int64_t type = row.integer(3);
  if (type == kNvtxMark || row.is_null(1)) mark.end_ns = mark.start_ns;
  if (type != kNvtxPushPop && type != kNvtxStartEnd) return type == kNvtxMark;
  mark.is_unfinished = row.is_null(1);
  mark.range_name = nvtx_text(session, row);
  return true;
}

std::unique_ptr<database::PieceReader> piece_reader(const Session& session, TablesBuilder& builder) {
  return std::make_unique<NsightPiece>(session, builder);
}

}  // namespace opscope::nsight
