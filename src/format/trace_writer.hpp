#pragma once

#include <memory>
#include <span>
#include <string>

#include "format/layout.hpp"

struct ZSTD_CCtx_s;

namespace opscope::format {

// A block's payload, which is its pieces, joined.
struct Payload {
  std::span<const std::string_view> pieces;
  // One whose bytes follow no pattern. A search for matches in it would take most of the time, and what it
  // found would be slow to unpack.
  const std::string_view* noise = nullptr;
};

// Compresses payloads into whole blocks.
class BlockMaker {
 public:
  BlockMaker();

  // The block is valid until the next call. Throws std::bad_alloc.
  std::string_view make(const BlockContents& contents, Payload payload, uint64_t events_before = 0,
                        uint32_t serial = 0);
  std::string_view make_definitions(const ClockPair& clock, std::string_view payload,
                                    uint64_t events_before = 0) {
    return make({.type = BlockType::definitions, .clock = clock}, {{&payload, 1}}, events_before);
  }

 private:
  enum class Matches : bool { passed_over, sought };
  void add_frame(std::span<const std::string_view> pieces, Matches matches);

  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::unique_ptr<char[]> block_;
  size_t block_capacity_ = 0, block_bytes_ = 0;
};

// Appends blocks to a file. It keeps no descriptor between calls: a host program may close descriptors
// that it does not know, and the number would then come to mean one of the program's own files.
class BlockFile {
 public:
  // The file is made with its first block.
  static BlockFile planned(std::string path, uint64_t recording_id, uint32_t part = 0);
  // Goes on after the first `bytes` of a file that exists.
  BlockFile(std::string path, uint64_t bytes) : path_(std::move(path)), bytes_(bytes) {}

  // Gives 0 or an errno, and after a failure the file is as it was.
  int append(std::string_view block);

  const std::string& path() const { return path_; }
  uint64_t bytes() const { return bytes_; }

 private:
  std::string path_;
  uint64_t bytes_;
  FileHeader header_{};
};

FileHeader make_file_header(uint64_t recording_id, uint32_t part);
// Of all of a header but its last field.
uint64_t header_checksum(std::string_view header);
uint64_t checksum(std::string_view bytes);

}  // namespace opscope::format
