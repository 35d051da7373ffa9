#include "import/ascend_db/npu_tables.hpp"

#include <fmt/format.h>

#include "import/ascend/block_owners.hpp"
#include "import/ascend/device_work.hpp"
#include "import/ascend/host_names.hpp"
#include "import/ascend/joint_totals.hpp"
#include "import/ascend_db/catalogue.hpp"
#include "import/ascend_db/npu_links.hpp"
#include "import/ranges/range_names.hpp"
#include "model/element_type.hpp"

namespace opscope::ascend_db {
namespace {

using database::EventTable;
using database::Mark;
using database::Row;

enum NpuTable : uint8_t {
  kKernelInfo,
  kKernelCounters,
  kCopyInfo,
  kFramework,
  kCann,
  kMstx,
  kBlocksTaken,
  kBlocksReturned,
  kMemoryLevels,
  kTasks,
  kCollectives
};

// Of ENUM_API_TYPE.
enum ApiType : uint16_t { kQueueType = 50002, kPythonType = 50003 };
// Of ENUM_MSTX_EVENT_TYPE.
enum MstxType : uint8_t { kMstxMark = 0, kMstxPushPop = 1 };

int64_t connection_in(const Row& row, size_t column) {
  const int64_t number = row.integer_or(column, -1);
  return number >= 0 && number < UINT32_MAX ? number : database::kNoKey;
}

class NpuPiece final : public database::PieceReader {
 public:
  NpuPiece(const Catalogue& catalogue, TablesBuilder& builder) : catalogue_(catalogue), builder_(builder) {}

  void add(const EventTable& table, const Row& row, const Mark& mark, ThreadId thread) override {
    const Row more = row.from(table.marked.size());
    switch (table.kind) {
      case kKernelInfo:
      case kKernelCounters:
      case kCopyInfo:
        return add_detail(table, more, details_[row.integer(0)]);
      case kFramework:
        return add_framework_event(row, more, mark, thread);
      case kCann:
        return add_call(catalogue_.text(more, 0), mark, thread);
      case kMstx:
        return add_mstx(row, mark, thread);
      case kBlocksTaken:
      case kBlocksReturned:
        return add_block(table.kind == kBlocksTaken, more, mark);
      case kMemoryLevels:
        return add_levels(more, mark);
      case kTasks:
        return add_task(row, more, mark);
      default:
        return add_collective(more, mark);
    }
  }

  void finish() override {
    Tables& tables = builder_.tables();
    links_.finish(tables);
    if (!askers_.empty()) {
      ascend::BlockOwners owners(tables.scopes);
      for (const auto& [row, name] : askers_)
        tables.allocations[row].thread = owners.thread_of(name, tables.allocations[row].time_ns);
    }
    ascend::take_joint_totals(tables);
    // All blocks are of one process, which only a thread can say.
    for (Allocation& row : tables.allocations) {
      if (row.thread == ThreadId::none && !tables.threads.empty()) row.thread = ThreadId{0};
    }
    std::ranges::stable_sort(tables.allocations, {}, &Allocation::time_ns);
    std::ranges::stable_sort(tables.collectives, {},
                             [&](const Collective& row) { return tables.tasks.start_ns[row.task]; });
  }

 private:
  struct Detail {
    StringId name{}, shape{};
    int64_t bytes = kUnknown;
    std::vector<std::pair<StringId, double>> counters;
  };

  StringId intern(const Row& row, size_t column) { return builder_.intern(catalogue_.text(row, column)); }

  StringId shape_in(const Row& row, size_t sizes, size_t types) {
    if (row.is_null(sizes)) return StringId::empty;
    const auto [known, added] = shapes_.try_emplace({intern(row, sizes), intern(row, types)});
    if (added)
      known->second =
          ascend::intern_shape(catalogue_.text(row, sizes), catalogue_.text(row, types), builder_);
    return known->second;
  }

  void add_detail(const EventTable& table, const Row& row, Detail& detail) {
    if (table.kind == kKernelCounters) detail.counters.emplace_back(intern(row, 0), row.real(1));
    if (table.kind == kCopyInfo) detail.bytes = std::max(row.integer_or(0, kUnknown), kUnknown);
    if (table.kind != kKernelInfo) return;
    detail.name = intern(row, 0);
    detail.shape = shape_in(row, 1, 2);
  }

  ScopeId add_scope(std::string_view name, ascend::HostMeaning meaning, const Mark& mark, ThreadId thread,
                    StringId shape = {}) {
    return builder_.add_scope({mark.start_ns,
                               mark.end_ns,
                               builder_.intern(name),
                               meaning.kind,
                               thread,
                               shape,
                               ScopeId::none,
                               {.synchronizes = meaning.synchronizes}});
  }

  void add_framework_event(const Row& row, const Row& more, const Mark& mark, ThreadId thread) {
    using End = NpuLinks::End;
    const std::string_view name = catalogue_.text(row, 5);
    const int64_t type = row.integer(4);
    const std::string_view category = type == kQueueType    ? "enqueue"
                                      : type == kPythonType ? "python_function"
                                                            : "cpu_op";
    const ScopeId scope =
        add_scope(name, ascend::torch_meaning(category, name).value_or(ascend::HostMeaning()), mark, thread,
                  shape_in(more, 0, 1));
    if (row.is_null(3)) return;
    for (const auto& [id, connection] : catalogue_.connections_of(row.integer(3))) {
      const End end = type == kQueueType ? (name.starts_with("Dequeue") ? End::dequeue : End::enqueue)
                      : catalogue_.may_be_launch(connection) ? End::task_source
                                                             : End::pass;
      links_.add(end, connection, scope, builder_.tables());
    }
  }

  void add_call(std::string_view name, const Mark& mark, ThreadId thread) {
    const ScopeId scope = add_scope(name, ascend::cann_meaning(name), mark, thread);
    if (mark.keys[database::kLaunch] != database::kNoKey)
      links_.add(NpuLinks::End::cann_call, mark.keys[database::kLaunch], scope, builder_.tables());
  }

  void add_mstx(const Row& row, const Mark& mark, ThreadId thread) {
    if (row.integer(3) == kMstxMark)
      return builder_.tables().instants.push_back({mark.start_ns, intern(row, 4), thread});
    ScopeRow scope = range_named(mark.range_name, builder_);
    scope.start_ns = mark.start_ns;
    scope.end_ns = mark.end_ns;
    scope.thread = thread;
    scope.flags.asynchronous = row.integer(3) != kMstxPushPop;
    builder_.add_scope(scope);
  }

  // The table has no addresses, so a block's row ties its release to its allocation.
  void add_block(bool is_taken, const Row& row, const Mark& mark) {
    std::vector<Allocation>& allocations = builder_.tables().allocations;
    const int64_t bytes = std::max<int64_t>(row.integer(1), 0);
    if (is_taken) askers_.emplace_back(allocations.size(), intern(row, 4));
    allocations.push_back({mark.start_ns, ThreadId::none,
                           static_cast<int32_t>(row.integer_or(2, catalogue_.first_device())),
                           static_cast<uint64_t>(row.integer(0)), is_taken ? bytes : -bytes,
                           std::max(row.integer_or(3, kUnknown), kUnknown)});
  }

  void add_levels(const Row& row, const Mark& mark) {
    for (const auto& [column, level] : {std::pair(2, "reserved"), std::pair(3, "allocated")}) {
      if (row.integer_or(column, kUnknown) == kUnknown) continue;
      const std::string name =
          fmt::format("NPU:{} {} {} bytes", row.integer(0), catalogue_.text(row, 1), level);
      builder_.tables().counters.push_back({mark.start_ns, builder_.intern(name), row.real(column)});
    }
  }

  TaskId linked(TaskId task, const Mark& mark) {
    if (mark.keys[database::kLaunch] != database::kNoKey) links_.add_task(mark.keys[database::kLaunch], task);
    return task;
  }

  void add_task(const Row& row, const Row& more, const Mark& mark) {
    static const Detail kNoDetail;
    const auto found = details_.find(row.integer(4));
    const Detail& detail = found != details_.end() ? found->second : kNoDetail;
    const std::string_view type = catalogue_.text(row, 5);
    const StringId name = detail.name != StringId::empty ? detail.name : builder_.intern(type);
    const TaskClass task_class = catalogue_.is_kernel(row.integer(4))
                                     ? TaskClass::compute
                                     : ascend::classify_task(type, type).value_or(TaskClass::compute);
    const TaskId task = linked(builder_.add_task({mark.start_ns, mark.end_ns, name, task_class, mark.device,
                                                  more.integer(0), detail.shape, detail.bytes}),
                               mark);
    for (const auto& [counter, value] : detail.counters)
      builder_.tables().task_counters.push_back({task, counter, value});
  }

  // As in the timelines, its stream is negative.
  void add_collective(const Row& row, const Mark& mark) {
    const std::string_view name = catalogue_.text(row, 0);
    const int64_t count[] = {row.integer_or(2, kUnknown)};
    linked(
        ascend::add_collective({.start_ns = mark.start_ns,
                                .end_ns = mark.end_ns,
                                .name = builder_.intern(name),
                                .device = mark.device,
                                .stream = ~(row.integer(1) & INT32_MAX),
                                .bytes = tensor_bytes(catalogue_.element_type(row.integer_or(3, -1)), count)},
                               builder_),
        mark);
    builder_.tables().collectives.back().sequence = catalogue_.sequence_of(name);
  }

  const Catalogue& catalogue_;
  TablesBuilder& builder_;
  std::unordered_map<int64_t, Detail> details_;  // by task
  std::map<std::pair<StringId, StringId>, StringId> shapes_;
  std::vector<std::pair<size_t, StringId>> askers_;  // of each allocation, the operator
  NpuLinks links_;
};

class NpuSource final : public database::EventSource {
 public:
  NpuSource(database::Connection& connection, std::optional<int32_t> rank)
      : catalogue_(connection, rank), has_framework_(connection.file().has("PYTORCH_API")) {}

  std::string producer() const override { return has_framework_ ? "torch_npu" : "msprof"; }

  std::vector<EventTable> tables() const override {
    using enum EventTable::Holds;
    return {
        {"COMPUTE_TASK_INFO",
         details,
         kKernelInfo,
         0,
         {"!globalTaskId"},
         {"name", "?inputShapes", "?inputDataTypes"}},
        {"TASK_PMU_INFO", details, kKernelCounters, 0, {"!globalTaskId"}, {"!name", "!value"}},
        {"MEMCPY_INFO", details, kCopyInfo, 0, {"!globalTaskId"}, {"size"}},
        {"PYTORCH_API",
         host_events,
         kFramework,
         0,
         {"!startNs", "!endNs", "globalTid", "connectionId", "type", "name"},
         {"?inputShapes", "?inputDtypes"}},
        {"CANN_API", host_events, kCann, 0, {"!startNs", "!endNs", "globalTid", "connectionId"}, {"name"}},
        {"MSTX_EVENTS",
         host_events,
         kMstx,
         0,
         {"!startNs", "endNs", "globalTid", "eventType", "message"},
         {}},
        {"OP_MEMORY",
         host_events,
         kBlocksTaken,
         0,
         {"?allocationTime"},
         {"rowid", "size", "?deviceId", "?allocationTotalAllocated", "name"}},
        {"OP_MEMORY",
         host_events,
         kBlocksReturned,
         0,
         {"?releaseTime"},
         {"rowid", "size", "?deviceId", "?releaseTotalAllocated"}},
        {"MEMORY_RECORD",
         host_events,
         kMemoryLevels,
         0,
         {"?timestamp"},
         {"?deviceId", "component", "?totalReserved", "?totalAllocated"}},
        {"TASK",
         tasks,
         kTasks,
         0,
         {"!startNs", "!endNs", "deviceId", "connectionId", "globalTaskId", "taskType"},
         {"streamId"}},
        {"COMMUNICATION_OP",
         tasks,
         kCollectives,
         0,
         {"!startNs", "!endNs", "?deviceId", "connectionId"},
         {"opName", "groupName", "?count", "?dataType"}}};
  }

  bool mark(const EventTable& table, const Row& row, Mark& mark) const override {
    mark.pid = catalogue_.pid();
    if (table.holds == EventTable::Holds::details) {
      mark.keys[database::kDetail] = row.integer(0);
      return true;
    }
    mark.start_ns = mark.end_ns = row.integer(0);
    if (table.marked.size() == 1) return mark.start_ns > 0;
    mark.end_ns = row.integer(1);
    if (table.holds == EventTable::Holds::tasks) {
      mark.device = static_cast<int32_t>(row.integer_or(2, catalogue_.first_device()));
      mark.keys[database::kLaunch] = connection_in(row, 3);
      return table.kind == kCollectives || mark_task(row, mark);
    }
    mark.tid = row.integer(2) & UINT32_MAX;
    if (table.kind == kCann) mark.keys[database::kLaunch] = connection_in(row, 3);
    if (table.kind == kFramework) mark_framework_event(row, mark);
    if (table.kind == kMstx && row.integer(3) == kMstxMark) mark.end_ns = mark.start_ns;
    if (table.kind == kMstx && row.integer(3) != kMstxMark) mark.range_name = catalogue_.text(row, 4);
    return true;
  }

  std::unique_ptr<database::PieceReader> begin_piece(TablesBuilder& builder) const override {
    return std::make_unique<NpuPiece>(catalogue_, builder);
  }
  void describe(TablesBuilder& builder) const override { catalogue_.describe(builder); }

 private:
  bool mark_task(const Row& row, Mark& mark) const {
    const int64_t task = mark.keys[database::kDetail] = row.integer(4);
    if (catalogue_.is_kernel(task)) return true;
    if (catalogue_.is_part_of_collective(task, mark.keys[database::kLaunch])) return false;
    const std::string_view type = catalogue_.text(row, 5);
    const std::optional<TaskClass> task_class = ascend::classify_task(type, type);
    if (task_class != TaskClass::compute || !catalogue_.describes_kernels()) return task_class.has_value();
    // The vendor's own sums leave such a kernel out too.
    mark.skipped_as = kUndescribedKernel;
    return false;
  }

  void mark_framework_event(const Row& row, Mark& mark) const {
    const int64_t type = row.integer(4);
    if (type != kQueueType && type != kPythonType) mark.range_name = catalogue_.text(row, 5);
    const Catalogue::Connections connections =
        row.is_null(3) ? Catalogue::Connections() : catalogue_.connections_of(row.integer(3));
    if (connections.empty()) return;
    const int64_t connection = connections.front().second;
    if (type == kQueueType) {
      mark.keys[database::kQueue] = connection;
    } else if (catalogue_.may_be_launch(connection)) {
      mark.keys[database::kLaunch] = connection;
    }
  }

  Catalogue catalogue_;
  bool has_framework_;
};

}  // namespace

std::shared_ptr<const database::EventSource> open_source(database::Connection& connection,
                                                         std::optional<int32_t> rank) {
  return std::make_shared<NpuSource>(connection, rank);
}

}  // namespace opscope::ascend_db
