#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "format/block_encoder.hpp"

// A pool as another process sees it.
namespace opscope::format {

// Where a pool's bytes are: all of a file, or so many from `offset` on.
struct PoolBytes {
  const File& file;
  uint64_t offset = 0;
  std::optional<uint64_t> count;
};

// A copy of what a pool holds. Take it before reading the trace file: whatever leaves the pool meanwhile is
// in the file by then.
class PoolCopy {
 public:
  // Nothing if it is no pool, or its header is cut. If its chunks are, it counts as a drop.
  static std::optional<PoolCopy> take(const PoolBytes& pool);

  const PoolHeader& header() const { return *header_; }
  // The payload of a definitions block with the sites that are not in the trace file yet.
  const std::string& definitions() const { return definitions_; }

  // Encodes all of it, and calls `emit` for each block. Some of the events may be in the trace file too.
  // Stops, and gives false, when `emit` does.
  bool encode(const std::optional<EndRecord>& end, const std::function<bool(BlockEncoder&)>& emit) const;
  // Those that no block has yet.
  uint64_t new_events() const;

 private:
  std::unique_ptr<PoolHeader> header_;
  std::string definitions_;
  std::vector<std::unique_ptr<Chunk>> chunks_;  // by writer and sequence
};

}  // namespace opscope::format
