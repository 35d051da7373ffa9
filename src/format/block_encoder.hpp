#pragma once

#include <array>
#include <memory>
#include <string>

#include "format/device_packing.hpp"
#include "format/sketch.hpp"
#include "format/span_packing.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {

// Turns chunks into the payload of one events block. Events of a kind lie together in columns, which is what
// makes them compress.
class BlockEncoder {
 public:
  static constexpr size_t kMostChunks = 64;

  // A sketch cannot tell which events an earlier block has too, so a block that may repeat some has none.
  enum class Repeats : bool { never, perhaps };
  explicit BlockEncoder(Repeats repeats = Repeats::never);

  // Takes the chunk's events from position `first` on, as far as word `length`, and gives the position after
  // them. `sealed` is what was known before `length` was read. The chunk may hold anything.
  uint32_t add_chunk(const Chunk& chunk, uint32_t length, bool sealed, uint32_t first);
  void add_snapshot(const RunRecord& run) { append_record(records_, run); }
  void add_state(const StateRecord& state);
  void add_record(std::string_view record) { records_ += record; }
  void add_end(const EndRecord& end) { append_record(records_, end); }

  bool full() const { return chunks_ >= kMostChunks; }
  const BlockContents& contents() const { return contents_; }
  // Those that end in it.
  const std::vector<StepEnd>& steps() const { return steps_; }
  // It is valid until clear().
  Payload payload();
  void clear();

 private:
  // Has room for the worst case of kMostChunks, of which only the pages that are written cost memory.
  struct ColumnBuffer {
    std::unique_ptr<char[]> bytes;
    char* end = nullptr;
  };

  void add_extra(Extra type, std::string_view bytes, uint64_t ticks);
  void cover_step(int64_t index);

  Repeats repeats_;
  SketchMaker sketch_;
  SpanPacking spans_;
  DevicePacking devices_;  // of this run
  std::string records_;
  std::array<ColumnBuffer, 4> columns_;
  std::array<std::string, 4> column_headers_;
  std::array<std::string_view, 8> pieces_;
  BlockContents contents_;
  std::vector<StepEnd> steps_;
  size_t chunks_ = 0;
};

}  // namespace opscope::format
