#pragma once

#include <memory>
#include <span>
#include <string>

#include "format/layout.hpp"

struct ZSTD_CCtx_s;

namespace opscope::format {

// Appends blocks to a trace file. It keeps no descriptor between calls: a host program may close descriptors
// that it does not know, and the number would then come to mean one of the program's own files.
class TraceWriter {
 public:
  // Throws Error.
  static TraceWriter create(const std::string& path, uint64_t recording_id);
  // Goes on after the first `bytes` of a file that exists.
  TraceWriter(std::string path, uint64_t bytes, uint64_t events);

  // The payload is `pieces`, joined. Gives 0 or an errno, and after a failure the file is as it was.
  int append(const BlockContents& contents, std::span<const std::string_view> pieces);
  int append_definitions(const ClockPair& clock, std::string_view payload);

  const std::string& path() const { return path_; }
  uint64_t bytes() const { return bytes_; }

 private:
  bool compress(std::span<const std::string_view> pieces, size_t raw_bytes, size_t& stored_bytes);

  std::string path_;
  uint64_t bytes_;
  uint64_t events_;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::unique_ptr<char[]> block_;
  size_t block_capacity_ = 0;
};

// Of all of a header but its last field.
uint64_t header_checksum(std::string_view header);
uint64_t checksum(std::string_view bytes);

}  // namespace opscope::format
