#include "format/device_records.hpp"

namespace opscope::format {

void append_record(std::string& payload, const DeviceRecord& device) {
  append_filled(payload, RecordType::device, [&](auto& out) {
    out.number(device.opening).signed_number(device.device).number(device.backend);
    out.number(device.ticks_per_second).text(device.name);
  });
}

DeviceRecord read_device(ByteReader in) {
  return {read_small(in), static_cast<int32_t>(in.signed_number()), read_small(in), in.number(),
          std::string(in.text())};
}

TaskRecord read_task(ByteReader& in) {
  const uint8_t head = in.byte();
  TaskRecord task{.task_class = static_cast<uint8_t>(head >> 1 & 0x1F),
                  .has_id = (head & 1) != 0,
                  .start_ticks = in.fixed()};
  task.end_ticks = task.start_ticks + static_cast<uint64_t>(in.signed_number());
  task.opening = read_small(in);
  task.stream = in.signed_number();
  task.launch = in.number();
  task.bytes = in.number();
  task.id = task.has_id ? read_small(in) : 0;
  task.generation = task.has_id ? read_small(in) : 0;
  if ((head & TaskRecord::kHasOrigin) != 0) task.origin = read_small(in);
  if ((head & TaskRecord::kHasGeometry) != 0) {
    for (uint32_t& number : task.geometry) number = read_small(in);
  }
  return task;
}

ClockReading read_clock_reading(ByteReader in) {
  ClockReading reading{read_small(in), in.number(), in.signed_number()};
  reading.after_ns = static_cast<int64_t>(static_cast<uint64_t>(reading.before_ns) + in.number());
  return reading;
}

LaunchRecord read_launch(ByteReader in) {
  LaunchRecord launch{read_small(in), in.number()};
  if (const uint64_t form = in.number(); form != 0) {
    launch.node = {read_small(in), read_small(in)};
    launch.begins_run = form == 2;
  }
  return launch;
}

StreamStepRecord read_stream_step(ByteReader in) {
  return {read_small(in), in.number(), in.number(), in.signed_number(), read_small(in)};
}

MarkerRecord read_marker(ByteReader in) { return {read_small(in), in.number(), in.number()}; }

DataPiece read_data_piece(ByteReader in) {
  return {static_cast<int32_t>(in.signed_number()), in.number(), in.number(), in.text(), in.text()};
}

}  // namespace opscope::format
