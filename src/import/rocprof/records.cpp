#include "import/rocprof/records.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "import/ranges/gpu_work.hpp"
#include "import/ranges/range_names.hpp"
#include "import/text_match.hpp"

namespace opscope::rocprof {
namespace {

bool is_mark(const HostRecord& record) {
  return record.operation.empty() ? record.time.start_ns == record.time.end_ns
                                  : record.operation.starts_with("roctxMark");
}

uint32_t small_count(int64_t count) {
  return static_cast<uint32_t>(std::clamp<int64_t>(count, 0, UINT32_MAX));
}

// ROCm gives the grid in work-items, and not in groups.
Geometry geometry_of(const DeviceRecord& record) {
  Geometry geometry{.registers = small_count(record.registers),
                    .shared_bytes = small_count(record.shared_bytes)};
  for (size_t axis = 0; axis < geometry.grid.size(); ++axis) {
    const int64_t group = std::max<int64_t>(small_count(record.workgroup[axis]), 1);
    geometry.block[axis] = small_count(group);
    geometry.grid[axis] =
        small_count(std::max<int64_t>((small_count(record.work_items[axis]) + group - 1) / group, 1));
  }
  return geometry;
}

}  // namespace

bool is_marker(std::string_view domain) { return contains(domain, "MARKER") || contains(domain, "marker"); }

bool is_event(const HostRecord& record) {
  return !contains_any(record.domain, {"MARKER_CONTROL", "MARKER_NAME", "KFD_"}) &&
         record.operation != "roctxGetThreadId";
}

std::string_view range_name(const HostRecord& record) {
  return is_marker(record.domain) && !is_mark(record) ? record.message : std::string_view();
}

void add_record(const HostRecord& record, ThreadId thread, TablesBuilder& builder) {
  const bool is_call = !is_marker(record.domain);
  if (!is_call && is_mark(record))
    return builder.tables().instants.push_back(
        {record.time.start_ns, builder.intern(record.message), thread});
  ScopeRow row = is_call ? call_named(record.operation, builder) : range_named(record.message, builder);
  row.start_ns = record.time.start_ns;
  row.end_ns = record.time.end_ns;
  row.thread = thread;
  row.flags.asynchronous =
      starts_with_any(record.operation, {"roctxRangeStart", "roctxRangeStop", "roctxProcessRange"});
  const ScopeId scope = builder.add_scope(row);
  if (is_call && record.correlation != 0)
    builder.offer_launch({0, static_cast<uint64_t>(record.correlation)}, scope);
}

void add_record(const DeviceRecord& record, TablesBuilder& builder) {
  constexpr std::string_view kCopyPrefix = "MEMORY_COPY_";
  std::string_view name = record.name;
  if (name.ends_with(".kd")) name.remove_suffix(3);
  TaskRow row = record.is_copy && !name.starts_with(kCopyPrefix)
                    ? kernel_named(concat(kCopyPrefix, name), builder)
                    : kernel_named(name, builder);
  row.start_ns = record.time.start_ns;
  row.end_ns = record.time.end_ns;
  row.device = record.device;
  // Without HIP tracing every stream is 0, and only the queues tell work apart.
  row.stream = record.stream != 0 ? record.stream : record.queue;
  row.bytes = std::max(record.bytes, kUnknown);
  const TaskId task = builder.add_task(row);
  if (record.correlation != 0) builder.seek_launch({0, static_cast<uint64_t>(record.correlation)}, task);
  if (task != TaskId::none && record.work_items[0] > 0) builder.set_geometry(task, geometry_of(record));
}

void ProcessRecords::add(const HostRecord& record, int64_t tid) {
  if (!is_event(record)) return;
  set_pid(tid);
  if (range_name(record).empty()) return add_record(record, builder_.thread(pid_.value_or(0), tid), builder_);
  const auto kept = [&](std::string_view text) { return builder_.tables().strings[builder_.intern(text)]; };
  ranges_.push_back({kept(record.domain), kept(record.operation), kept(record.message), record.time, tid});
  steps_.offer(ranges_.back().message, tid, record.time, false);
}

Tables ProcessRecords::finish(std::string_view host) && {
  const int64_t pid = pid_.value_or(0);
  builder_.tables().processes[builder_.process(pid)].host = builder_.intern(host);
  steps_.choose();
  steps_.add_to(builder_, pid);
  for (const auto& [domain, operation, message, time, tid] : ranges_) {
    if (!steps_.is_step(message, tid, time.start_ns))
      add_record({domain, operation, message, time}, builder_.thread(pid, tid), builder_);
  }
  finish_gpu_work(builder_);
  return std::move(builder_).finish();
}

}  // namespace opscope::rocprof
