#include "recorder/devices/reports.hpp"

#include "recorder/devices/devices.hpp"
#include "recorder/devices/reporters.hpp"
#include "recorder/live/live_feed.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {
namespace {

using format::DropCause;
using format::Extra;

constexpr size_t kMostTagBytes = 100;
constexpr size_t kMostCounterNameBytes = 100;
constexpr size_t kDataPieceBytes = 4000;
static_assert(format::TaskRecord::kMostBytes + LabelBuilder::kMostNameBytes + 32 +
                  OPSCOPE_COUNTER_LIMIT * (kMostCounterNameBytes + 16) <=
              format::kMostExtraBytes);

[[noreturn]] void refuse_report(int32_t device) {
  if (device_state(device).opening == 0) refuse_unknown_device(device);
  throw Failure(OPSCOPE_ERROR_NOT_STARTED, concat("device ", std::to_string(device), " is not started"));
}

DeviceState running_state(int32_t device) {
  const DeviceState state = device_state(device);
  if (state.flags == 0) refuse_report(device);
  return state;
}

void check_counters(const opscope_task& task) {
  if (task.counter_count > OPSCOPE_COUNTER_LIMIT)
    throw Failure(OPSCOPE_ERROR_LIMIT, "a task has over 64 counters");
  required(task.counters, "counters");
  for (const opscope_task_counter& counter : std::span(task.counters, task.counter_count)) {
    const size_t length = text_or_empty(counter.name).size();
    if (length == 0 || length > kMostCounterNameBytes)
      refuse_argument("a counter's name must have 1 to 100 bytes");
  }
}

// A task with no counters, and with no name or one that this thread has used lately.
bool store_task_quickly(const format::TaskRecord& record, const opscope_task& task) {
  ThreadWriter* const writer = this_thread_writer;
  if (!is_current(writer) || task.counter_count > 0) return false;
  format::SiteId site =
      task.name_site != nullptr ? __atomic_load_n(&task.name_site->state, __ATOMIC_ACQUIRE) : 0;
  if (site == 0 && task.name_site == nullptr && task.name_length != 0) {
    site = writer->known_site(OPSCOPE_KIND_USER, text_of(task.name, task.name_length));
  }
  if (site == 0 && task.name_length != 0) return false;
  return writer->try_emit(Extra::task, format::TaskRecord::kMostBytes + format::kMostPlainLabelBytes,
                          [&](char* out) { return format::put_plain_label(put_task(out, record), site); });
}

__attribute__((noinline)) void store_task(ThreadWriter& writer, const format::TaskRecord& record,
                                          const opscope_task& task) {
  ThreadWriter::ExtraBuffer& buffer = writer.extra();
  buffer.set_end(put_task(buffer.end(), record));
  format::ByteWriter out(buffer);
  const format::Label label = task.name_length == 0 ? format::Label()
                                                    : writer.label(site_table(), OPSCOPE_KIND_USER,
                                                                   text_of(task.name, task.name_length));
  // The state of a site of the kind `user` is its bare number.
  if (task.name_site != nullptr && label.is_site_alone())
    __atomic_store_n(&task.name_site->state, label.site, __ATOMIC_RELEASE);
  write(out, label);
  for (const opscope_task_counter& counter : std::span(task.counters, task.counter_count)) {
    write(out, writer.label(site_table(), OPSCOPE_KIND_USER, counter.name));
    out.real(counter.value);
  }
  // The moment of the report means nothing, so the clock is not read.
  if (!writer.emit(Extra::task, writer.last_ticks()))
    writer.recording().pool().count_drop(DropCause::pool_full);
}

void store_data(ThreadWriter& writer, int32_t device, std::string_view tag, std::string_view bytes) {
  size_t offset = 0;
  do {
    format::ByteWriter out(writer.extra());
    write(out, format::DataPiece{device, offset, bytes.size(), tag, bytes.substr(offset, kDataPieceBytes)});
    if (!writer.emit(Extra::data, writer.now()))
      return writer.recording().pool().count_drop(DropCause::pool_full);
    offset += kDataPieceBytes;
  } while (offset < bytes.size());
}

}  // namespace

void report_launch(uint32_t backend, uint64_t launch) {
  ThreadWriter::Caller& caller = own_writer().caller();
  format::LaunchRecord record{backend, launch};
  if (caller.node != 0) {
    record.node = node_named_by(caller.node);
    record.begins_run = !std::exchange(caller.node_has_launched, true);
  }
  caller.has_launch = false;
  if (keeps_events()) {
    // The task is still kept and counted if this is not, so it is no loss of an event.
    with_writer([&](ThreadWriter& writer) {
      ThreadWriter::ExtraBuffer& buffer = writer.extra();
      buffer.set_end(put_launch(buffer.end(), record));
      caller.has_launch = writer.emit(Extra::launch, writer.now());
    });
  }
  if ((OPSCOPE_DETAIL_KINDS() & kSubscribedBit) != 0) {
    const HostGuard guard;
    live_feed().push(LiveFeed::Launch{record, clock_ns(CLOCK_MONOTONIC)});
  }
}

void report_task(const opscope_task& task) {
  const DeviceState state = running_state(task.device);
  if (task.task_class > OPSCOPE_TASK_MEMORY) refuse_argument("a task's class is none of OPSCOPE_TASK_*");
  if (task.counter_count > 0) check_counters(task);
  const format::TaskRecord record{state.opening,
                                  static_cast<uint8_t>(task.task_class),
                                  (task.flags & OPSCOPE_TASK_HAS_ID) != 0,
                                  task.stream,
                                  task.start_ticks,
                                  task.end_ticks,
                                  task.launch,
                                  task.bytes,
                                  task.id,
                                  task.generation,
                                  task.origin,
                                  std::bit_cast<format::Geometry>(task.geometry)};
  if ((state.flags & DeviceState::kTasksToFile) != 0 && !store_task_quickly(record, task)) {
    with_writer([&](ThreadWriter& writer) { store_task(writer, record, task); });
  }
  if ((state.flags & DeviceState::kToSubscribers) != 0) {
    const HostGuard guard;
    live_feed().push(record);
  }
  if (!has_reporters.load(std::memory_order_relaxed)) return;
  for_each_reporter([&](const opscope_reporter& reporter) {
    if (reporter.on_task != nullptr) reporter.on_task(reporter.user, &task);
  });
}

void report_clock(int32_t device, format::ClockReading reading) {
  if (reading.after_ns < reading.before_ns) refuse_argument("`after_ns` is earlier than `before_ns`");
  {
    StateLock lock;
    reading.opening = device_record(lock, device).opening;
    note_clock(lock, reading, device);
    live_feed().note(reading);
  }
  if ((device_state(device).flags & DeviceState::kToFile) == 0) return;
  // One reading is among the definitions, and the others only refine it. So this is no reason to make files,
  // and no loss if it is dropped.
  with_writer(
      [&](ThreadWriter& writer) {
        format::ByteWriter out(writer.extra());
        write(out, reading);
        writer.emit(Extra::device_clock, writer.now());
      },
      MayOpen::no);
}

void report_marker(int32_t device, uint64_t marker, uint64_t ticks) {
  const DeviceState state = running_state(device);
  if ((state.flags & DeviceState::kToFile) == 0) return;
  record_extra(Extra::marker, [&](auto&, auto& out) {
    write(out, format::MarkerRecord{state.opening, marker, ticks});
  });
}

void report_loss(int32_t device, uint64_t count) {
  const DeviceState state = running_state(device);
  if (count == 0) return;
  if ((state.flags & DeviceState::kToFile) != 0) {
    with_writer(
        [&](ThreadWriter& writer) { writer.recording().pool().count_drop(DropCause::backend, count); });
  }
  if ((state.flags & DeviceState::kToSubscribers) != 0) live_feed().lose(device, count);
  for_each_reporter([&](const opscope_reporter& reporter) {
    if (reporter.on_loss != nullptr) reporter.on_loss(reporter.user, device, count);
  });
}

void report_data(int32_t device, const char* tag, std::string_view bytes) {
  const DeviceState state = running_state(device);
  const std::string_view name = text_or_empty(tag);
  if (name.empty() || name.size() > kMostTagBytes) refuse_argument("a tag must have 1 to 100 bytes");
  if ((state.flags & DeviceState::kToFile) != 0) {
    with_writer([&](ThreadWriter& writer) { store_data(writer, device, name, bytes); });
  }
  for_each_reporter([&](const opscope_reporter& reporter) {
    if (reporter.on_data != nullptr) reporter.on_data(reporter.user, device, tag, bytes.data(), bytes.size());
  });
}

}  // namespace opscope::recorder
