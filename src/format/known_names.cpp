#include "format/known_names.hpp"

#include "format/device_records.hpp"
#include "format/records.hpp"
#include "format/trace_file.hpp"

namespace opscope::format {

void add_known_names(const std::string& trace_path, KnownNames& known) {
  const auto add = [&](RecordType type, ByteReader in) {
    if (type == RecordType::kind) {
      in.number();
      known.kinds.emplace(in.text());
    } else if (type == RecordType::device) {
      const auto device = static_cast<size_t>(read_device(in).device);
      if (device < kDeviceLimit) known.devices.set(device);
    }
  };
  TraceFile file(trace_path);
  std::string payload;
  for (const TraceFile::Block& block : file.find_blocks()) {
    if (block.header.contents.type == BlockType::definitions && file.read_payload(block, payload))
      for_each_record(payload, add);
  }
}

}  // namespace opscope::format
