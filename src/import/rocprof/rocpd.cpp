#include "import/rocprof/rocpd.hpp"

#include <fmt/format.h>

#include <deque>

#include "import/chrome/json_value.hpp"
#include "import/database/string_table.hpp"
#include "import/ranges/gpu_work.hpp"
#include "import/rocprof/records.hpp"

namespace opscope::rocprof {
namespace {

using database::EventTable;
using database::Mark;
using database::Row;

enum RocpdKind : uint8_t { kRegions, kDispatches, kMemoryCopies };

// The tables of one recording, whose names end alike. A merged file has several.
struct RocpdPart {
  std::string suffix, host;
  database::StringTable strings, kernel_names;
  std::map<int64_t, int64_t> pids, tids, registers;  // by row
  std::map<int64_t, int32_t> devices;                // by agent
  std::map<int32_t, std::string> device_names;
  std::string correlation, category, details;  // SQL that gives them from an event's row

  RocpdPart(database::Connection& connection, std::string end) : suffix(std::move(end)) {
    strings.load(connection, table("string"), "id", "string");
    const bool has_display_names = connection.file().has(table("info_kernel_symbol"), "display_name");
    kernel_names.load(connection, table("info_kernel_symbol"), "id",
                      has_display_names ? "display_name" : "kernel_name");
    const auto load = [&](std::string_view name, std::string_view column, std::map<int64_t, int64_t>& into) {
      connection.scan(table(name), {"id", column},
                      [&](const Row& row) { into[row.integer(0)] = row.integer(1); });
    };
    load("info_process", "pid", pids);
    load("info_thread", "tid", tids);
    load("info_kernel_symbol", "arch_vgpr_count", registers);
    connection.scan(table("info_node"), {"hostname"}, [&](const Row& row) { host = row.text(0); });
    connection.scan(table("info_agent"), {"id", "type", "type_index", "product_name"}, [&](const Row& row) {
      if (row.text(1) != "GPU") return;
      const auto device = static_cast<int32_t>(row.integer_or(2, std::ssize(devices)));
      devices[row.integer(0)] = device;
      device_names[device] = row.text(3);
    });
    const auto of_event = [&](std::string_view column) {
      if (!connection.file().has(table("event"), column)) return std::string("=NULL");
      return fmt::format("=(SELECT {} FROM {} WHERE rowid = event_id)", column,
                         database::quoted_name(table("event")));
    };
    // What the other forms call the correlation id. The column of that name is the program's own.
    correlation = of_event("stack_id");
    category = of_event("category_id");
    details = of_event("extdata");
  }

  std::string table(std::string_view name) const { return fmt::format("rocpd_{}{}", name, suffix); }
};

int64_t value_at(const std::map<int64_t, int64_t>& values, int64_t row, int64_t otherwise) {
  const auto found = values.find(row);
  return found != values.end() ? found->second : otherwise;
}

// A marker's name is that of its function, and its text is in its event. The record lasts until this thread's
// next call.
HostRecord host_record(const RocpdPart& part, const Row& row) {
  thread_local std::string scratch;
  HostRecord record{.domain = part.strings[row.integer_or(6, -1)],
                    .operation = part.strings[row.integer(5)],
                    .time = {row.integer(0), row.integer(1)},
                    .correlation = row.integer(3)};
  if (!is_marker(record.domain)) return record;
  const chrome::JsonValue message = chrome::JsonValue(row.text(7))["message"];
  record.message = message ? message.text(scratch) : record.operation;
  return record;
}

class RocpdPiece final : public database::PieceReader {
 public:
  RocpdPiece(const std::deque<RocpdPart>& parts, TablesBuilder& builder) : parts_(parts), builder_(builder) {}

  void add(const EventTable& table, const Row& row, const Mark& mark, ThreadId thread) override {
    const RocpdPart& part = parts_[table.part];
    if (table.kind == kRegions) {
      HostRecord record = host_record(part, row);
      // Correlation ids repeat across processes, and only a rank's main process has tasks.
      if (mark.pid != builder_.tables().processes.front().pid) record.correlation = 0;
      return add_record(record, thread, builder_);
    }
    const Row more = row.from(table.marked.size());
    DeviceRecord task{.is_copy = table.kind == kMemoryCopies,
                      .time = {mark.start_ns, mark.end_ns},
                      .device = mark.device,
                      .stream = more.integer(1),
                      .queue = more.integer(2),
                      .correlation = row.integer(3)};
    task.name = (task.is_copy ? part.strings : part.kernel_names)[more.integer(0)];
    if (task.is_copy) {
      task.bytes = more.integer_or(3, kUnknown);
    } else {
      task.work_items = {more.integer(3), more.integer(4), more.integer(5)};
      task.workgroup = {more.integer(6), more.integer(7), more.integer(8)};
      task.shared_bytes = more.integer(9);
      task.registers = value_at(part.registers, more.integer(0), 0);
    }
    add_record(task, builder_);
  }

  void finish() override { finish_gpu_work(builder_); }

 private:
  const std::deque<RocpdPart>& parts_;
  TablesBuilder& builder_;
};

class RocpdSource final : public database::EventSource {
 public:
  explicit RocpdSource(database::Connection& connection) : file_(connection.file()) {
    std::set<std::string> suffixes;
    for (const std::string_view prefix : {"rocpd_kernel_dispatch", "rocpd_region", "rocpd_memory_copy"}) {
      for (const std::string& name : file_.tables_starting_with(prefix))
        suffixes.insert(name.substr(prefix.size()));
    }
    for (const std::string& suffix : suffixes) parts_.emplace_back(connection, suffix);
  }

  std::string producer() const override { return std::string(kProducer); }

  std::vector<EventTable> tables() const override {
    using Holds = EventTable::Holds;
    std::vector<EventTable> tables;
    for (size_t at = 0; at < parts_.size(); ++at) {
      const RocpdPart& part = parts_[at];
      const auto add = [&](std::string_view name, RocpdKind kind, database::Columns marked,
                           database::Columns others) {
        marked.insert(marked.begin(), {"!start", "!end", "pid", part.correlation});
        if (!file_.has(part.table(name), "event_id")) {
          std::ranges::replace_if(
              marked, [](std::string_view column) { return column.starts_with('='); }, "event_id");
        }
        tables.push_back({part.table(name), kind == kRegions ? Holds::host_events : Holds::tasks, kind, at,
                          std::move(marked), std::move(others)});
      };
      add("region", kRegions, {"tid", "name_id", part.category, part.details}, {});
      add("kernel_dispatch", kDispatches, {"agent_id", "?agent_id"},
          {"kernel_id", "?stream_id", "?queue_id", "?grid_size_x", "?grid_size_y", "?grid_size_z",
           "?workgroup_size_x", "?workgroup_size_y", "?workgroup_size_z", "?group_segment_size"});
      add("memory_copy", kMemoryCopies, {"src_agent_id", "dst_agent_id"},
          {"name_id", "?stream_id", "?queue_id", "size"});
    }
    return tables;
  }

  bool mark(const EventTable& table, const Row& row, Mark& mark) const override {
    const RocpdPart& part = parts_[table.part];
    mark.start_ns = row.integer(0);
    mark.end_ns = row.integer(1);
    mark.pid = value_at(part.pids, row.integer(2), row.integer(2)) & INT64_MAX;
    if (row.integer(3) != 0) mark.keys[database::kLaunch] = row.integer(3);
    if (table.kind != kRegions) {
      const auto device =
          part.devices.find(part.devices.contains(row.integer(4)) ? row.integer(4) : row.integer(5));
      mark.device = device != part.devices.end() ? device->second
                    : part.devices.empty() ? static_cast<int32_t>(std::max(row.integer(4), row.integer(5)))
                                           : 0;
      return true;
    }
    const HostRecord record = host_record(part, row);
    mark.tid = value_at(part.tids, row.integer(4), row.integer(4)) & INT64_MAX;
    mark.range_name = range_name(record);
    // A range may last the whole run, and launches nothing by its own id.
    if (is_marker(record.domain)) mark.keys[database::kLaunch] = database::kNoKey;
    return is_event(record);
  }

  std::unique_ptr<database::PieceReader> begin_piece(TablesBuilder& builder) const override {
    return std::make_unique<RocpdPiece>(parts_, builder);
  }

  void describe(TablesBuilder& builder) const override {
    Tables& tables = builder.tables();
    const auto has_process = [&](const RocpdPart& part) {
      return std::ranges::any_of(part.pids,
                                 [&](const auto& at) { return at.second == tables.processes.front().pid; });
    };
    const auto own = std::ranges::find_if(parts_, has_process);
    const RocpdPart& part = own != parts_.end() ? *own : parts_.front();
    for (Process& process : tables.processes) process.host = builder.intern(part.host);
    for (const auto& [device, name] : part.device_names)
      tables.devices.push_back({device, builder.intern(name)});
    for (const std::string_view name : {"kernel_dispatch", "event", "string", "info_kernel_symbol"}) {
      if (!file_.has(part.table(name)))
        tables.quality.note(
            fmt::format("{}: it has no table rocpd_{}; the rest was read", file_.path(), name));
    }
  }

 private:
  const database::DatabaseFile& file_;
  std::deque<RocpdPart> parts_;
};

}  // namespace

bool is_rocpd(const database::DatabaseFile& file) {
  return !file.tables_starting_with("rocpd_kernel_dispatch").empty() ||
         !file.tables_starting_with("rocpd_region").empty();
}

std::shared_ptr<const database::EventSource> open_rocpd(database::Connection& connection) {
  return std::make_shared<RocpdSource>(connection);
}

}  // namespace opscope::rocprof
