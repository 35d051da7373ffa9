// Any bytes as the payloads of a trace file's blocks, whose checksums would stop a mutated file at the door.
// The bytes F5 F6 part the input: definitions, a pool's fixed fields, one of its chunks, and blocks of
// events.
#include <fstream>

#include "base/error.hpp"
#include "format/bytes.hpp"
#include "format/pool_layout.hpp"
#include "format/trace_writer.hpp"
#include "fuzz/linked_tables.hpp"
#include "fuzz/parts.hpp"
#include "import/native/recording_reader.hpp"
#include "support/temp_dir.hpp"

using namespace opscope;

namespace {

constexpr uint64_t kRecordingId = 7;

void write_pool(const std::filesystem::path& path, std::string_view fields, std::string_view chunk) {
  std::ofstream pool(path, std::ios::binary);
  pool << format::bytes_of(format::kPoolMagic) << format::bytes_of(kRecordingId) << fields.substr(0, 256);
  pool.seekp(offsetof(format::PoolHeader, spans)) << fields;
  pool.seekp(offsetof(format::PoolHeader, stacks)) << fields;
  pool.seekp(static_cast<std::streamoff>(format::chunk_offset(0))) << chunk;
  pool.seekp(static_cast<std::streamoff>(format::chunk_offset(1) - 1)).put(0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const test::TempDir directory;
  std::vector<std::string_view> parts = test::parts_of({data, size});
  parts.resize(std::max<size_t>(parts.size(), 3));
  const std::filesystem::path path = directory.path() / "fuzz.opscope";
  format::BlockFile file = format::BlockFile::planned(path, kRecordingId);
  format::BlockMaker maker;
  file.append(maker.make_definitions({1000, 1000, 1000}, parts[0]));
  for (size_t at = 3; at < std::min<size_t>(parts.size(), 8); ++at) {
    file.append(maker.make({.clock = {at * 3000, static_cast<int64_t>(at) * 1000, 0}}, {{&parts[at], 1}}));
  }
  if (!parts[2].empty()) write_pool(directory.path() / "fuzz.pool", parts[1], parts[2]);
  try {
    Progress progress;
    test::require_linked(read_recording(path, progress).tables);
    const Tables outline = outline_recording(path, progress, {}).tables;
    for (const Stretch& stretch : outline.stretches) {
      Tables piece = outline.load(outline, stretch.window);
      // A sketch may be wrong about the extent.
      piece.start_ns = 1 - kTimeLimitNs;
      piece.end_ns = kTimeLimitNs - 1;
      test::require_linked(piece);
    }
  } catch (const Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
