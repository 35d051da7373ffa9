#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "format/layout.hpp"

namespace opscope::format {

// Is given a payload as far as its sketch and the records that go with that, and may do without the rest.
using SketchSuffices = std::function<bool(std::string_view)>;

class Unpacker {
 public:
  bool read(const File& file, uint64_t offset, const BlockHeader& header, std::string& payload,
            const SketchSuffices& suffices = {});

 private:
  bool unpack_sketch(size_t raw_bytes, std::string& payload);

  std::string stored_;
};

// Reads the blocks of a trace file, which may be cut, damaged or still growing.
class TraceFile {
 public:
  struct Block {
    uint64_t offset = 0;
    BlockHeader header;

    uint64_t end() const { return offset + sizeof header + header.stored_bytes; }
  };

  // Throws Error if the file cannot be opened, or is of a later version.
  explicit TraceFile(const std::string& path);

  // Nothing if the file's header is damaged.
  std::optional<uint64_t> recording_id() const { return recording_id_; }
  uint64_t size() const { return file_.size(); }

  // The first block with a sound header at or after `offset`, past any damage.
  std::optional<Block> find_block(uint64_t offset) const;
  std::vector<Block> find_blocks() const;

  // False if the block is cut or damaged.
  bool read_payload(const Block& block, std::string& payload, const SketchSuffices& suffices = {});
  // The same for the block as it is stored, with its header.
  bool read_block(const Block& block, std::string& bytes) const;
  const File& file() const { return file_; }

 private:
  std::optional<Block> block_at(uint64_t offset) const;

  File file_;
  std::optional<uint64_t> recording_id_;
  Unpacker unpacker_;
};

// A file to come back to. Descriptors are few, so it is held open only if it may be removed meanwhile.
struct BlockSource {
  std::string path;
  File file;
};

// Reads blocks that were found earlier, for one thread.
class BlockReader {
 public:
  // False if the block is damaged or has gone.
  bool read(const BlockSource& source, const TraceFile::Block& block, std::string& payload);

 private:
  BlockSource last_;
  Unpacker unpacker_;
};

}  // namespace opscope::format
