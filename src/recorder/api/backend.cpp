// opscope/backend.h

#include "recorder/control/lifetime.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/devices/reporters.hpp"
#include "recorder/devices/reports.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope::recorder;

opscope_status opscope_add_backend(const opscope_backend* backend, opscope_backend_id* id) {
  return attempt([&] {
    attach_backend(widened(OPSCOPE_SIZED(backend, opscope_backend, queue_marker)), required(id, "id"));
  });
}

opscope_status opscope_remove_backend(opscope_backend_id id) {
  return attempt([&] { detach_backend(id.id); });
}

opscope_status opscope_load_backend(const char* path) {
  return attempt([&] {
    if (text_or_empty(path).empty()) refuse_argument("the back end's path is empty");
    load_backend(path);
  });
}

opscope_status opscope_open_device(const opscope_device* device, int32_t* number) {
  return attempt([&] { attach_device(OPSCOPE_SIZED(device, opscope_device, handle), number); });
}

opscope_status opscope_reset_device(int32_t device) {
  return attempt([&] { reset_device(device); });
}

opscope_status opscope_find_device(void* handle, int32_t* device) {
  return attempt([&] {
    int32_t& into = required(device, "device");
    StateLock lock;
    into = find_device(lock, handle);
  });
}

// These two come with every task, so they guard the host only on their slow paths.

void opscope_report_launch(opscope_backend_id backend, uint64_t launch) {
  try {
    if (OPSCOPE_DETAIL_KINDS() != 0 && launch != 0) report_launch(backend.id, launch);
  } catch (const std::exception&) {
    count_out_of_memory();
  }
}

opscope_status opscope_report_task(const opscope_task* task) {
  try {
    const opscope_task& given = OPSCOPE_SIZED(task, opscope_task, counter_count);
    given.struct_size >= sizeof given ? report_task(given) : report_task(widened(given));
    return OPSCOPE_OK;
  } catch (...) {
    return status_of_exception();
  }
}

void opscope_cancel_launch() {
  if (this_thread_writer == nullptr || !std::exchange(this_thread_writer->caller().has_launch, false)) return;
  with_writer(
      [](ThreadWriter& writer) {
        writer.extra();
        writer.emit(opscope::format::Extra::launch_cancel, writer.last_ticks());
      },
      MayOpen::no);
}

void opscope_report_wait() {
  if (!is_recorded(OPSCOPE_KIND_RUNTIME)) return;
  with_writer([](ThreadWriter& writer) {
    writer.extra();
    writer.emit(opscope::format::Extra::wait, writer.last_ticks());
  });
}

opscope_status opscope_report_clock(int32_t device, uint64_t ticks, int64_t before_ns, int64_t after_ns) {
  return attempt([&] { report_clock(device, {0, ticks, before_ns, after_ns}); });
}

opscope_status opscope_report_marker(int32_t device, uint64_t marker, uint64_t ticks) {
  return attempt([&] { report_marker(device, marker, ticks); });
}

opscope_status opscope_report_loss(int32_t device, uint64_t count) {
  return attempt([&] { report_loss(device, count); });
}

opscope_status opscope_report_data(int32_t device, const char* tag, const void* data, size_t size) {
  return attempt([&] {
    const auto* bytes = static_cast<const char*>(data);
    if (size > 0) required(bytes, "data");
    report_data(device, tag, text_of(bytes, size));
  });
}

void opscope_report_fault(const char* message) {
  attempt([&] {
    const std::string_view text = text_or_empty(message).substr(0, 1024);
    warn(text);
    std::string payload;
    append_filled(payload, opscope::format::RecordType::fault, [&](auto& out) { out.text(text); });
    StateLock lock;
    static uint64_t faults = 0;
    stand(lock, {opscope::format::RecordType::fault, faults++ % 16}, std::move(payload));
  });
}

opscope_status opscope_add_reporter(const opscope_reporter* reporter, opscope_reporter_id* id) {
  return attempt([&] {
    opscope_reporter_id& into = required(id, "id");
    into = {add_reporter(OPSCOPE_SIZED(reporter, opscope_reporter, on_data))};
    StateLock lock;
    guard_callbacks_at_exit(lock);
  });
}

opscope_status opscope_remove_reporter(opscope_reporter_id id) {
  return attempt([&] { remove_reporter(id.id); });
}
