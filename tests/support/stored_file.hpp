#pragma once

#include <span>
#include <string>

#include "format/bytes.hpp"
#include "format/trace_writer.hpp"
#include "import/stored/stored_reader.hpp"
#include "support/temp_dir.hpp"

namespace opscope::test {

// Reads an .optables file whose checksums hold. The first payload is the trace's section, and the others are
// the first rank's. Throws Error as the reader does.
inline Tables read_stored_payloads(std::span<const std::string_view> payloads) {
  std::string bytes(format::bytes_of(format::make_file_header(0, 0)));
  std::string last;
  format::ByteWriter(last).text(format::kLastStream);
  format::BlockMaker maker;
  const auto add_section = [&](uint64_t place, std::span<const std::string_view> blocks) {
    uint32_t serial = 0;
    const auto add = [&](std::string_view payload) {
      bytes += maker.make({.type = format::BlockType::tables}, {{&payload, 1}}, place, ++serial);
    };
    std::ranges::for_each(blocks, add);
    add(last);
  };
  add_section(0, payloads.first(1));
  add_section(1, payloads.subspan(1));

  const TempDir directory;
  std::vector<InputFile> files{{.path = directory.write("made.optables", bytes)}};
  Progress progress;
  return std::move(claim_stored_files(files).at(0).read(progress).at(0));
}

}  // namespace opscope::test
