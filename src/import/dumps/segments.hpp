#pragma once

#include <map>

#include "model/dumps.hpp"

namespace opscope::dumps {

// What one device's caching allocator holds at some moment: the segments that it has reserved, and the blocks
// that are allocated in them. Addresses and sizes are below 2^62.
class Segments {
 public:
  struct Block {
    int64_t bytes = 0;
    FrameId frame = FrameId::none;
  };

  // An expandable segment grows and shrinks by parts, so its neighbours join it.
  void reserve(int64_t address, int64_t bytes, bool is_expandable);
  void release(int64_t address, int64_t bytes);
  void allocate(int64_t address, Block block);
  // Gives the block's size, or 0 if there is none.
  int64_t free(int64_t address);

  // The allocator does not split a large block if too little would be left for another. Gives that rest,
  // where it follows the block at this address.
  int64_t rest_after(int64_t address) const;

  int64_t reserved_bytes() const { return reserved_bytes_; }
  int64_t allocated_bytes() const { return allocated_bytes_; }
  const std::map<int64_t, Block>& blocks() const { return blocks_; }

  // With its totals and its free space. It takes a pass over the blocks.
  AllocatorState measure() const;

 private:
  struct Segment {
    int64_t end;
    bool is_expandable;
  };

  std::map<int64_t, Segment> segments_;
  std::map<int64_t, Block> blocks_;
  int64_t reserved_bytes_ = 0, allocated_bytes_ = 0;
};

}  // namespace opscope::dumps
