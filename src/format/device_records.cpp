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

void append_record(std::string& payload, const GapRecord& gap) {
  append_filled(payload, RecordType::device_gap, [&](auto& out) {
    out.signed_number(gap.begin_ns).signed_number(gap.end_ns).text(gap.cause);
  });
}

GapRecord read_gap(ByteReader in) { return {in.signed_number(), in.signed_number(), std::string(in.text())}; }

ClockReading read_clock_reading(ByteReader in) {
  ClockReading reading{read_small(in), in.number(), in.signed_number()};
  reading.after_ns = static_cast<int64_t>(static_cast<uint64_t>(reading.before_ns) + in.number());
  return reading;
}

StreamStepRecord read_stream_step(ByteReader in) {
  return {read_small(in), in.number(), in.number(), in.signed_number(), read_small(in)};
}

MarkerRecord read_marker(ByteReader in) { return {read_small(in), in.number(), in.number()}; }

DataPiece read_data_piece(ByteReader in) {
  return {static_cast<int32_t>(in.signed_number()), in.number(), in.number(), in.text(), in.text()};
}

}  // namespace opscope::format
