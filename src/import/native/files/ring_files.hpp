#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/records.hpp"
#include "format/trace_file.hpp"
#include "model/packed/packed_rows.hpp"

namespace opscope {

// What a recording in flight mode has beside its trace file. The recorder may be removing files meanwhile.
class RingFiles {
 public:
  struct Block : format::TraceFile::Block {
    size_t file = 0;
  };

  // With `has_head`, the first events blocks are in the trace file.
  RingFiles(const std::string& stem, std::optional<uint64_t> recording_id, bool has_head);

  // The events blocks of the ring files and the kept files, in order, each once.
  const std::vector<Block>& blocks() const { return blocks_; }
  // False if the block is damaged, or its file has gone.
  bool read_payload(const Block& block, std::string& payload, const format::SketchSuffices& suffices);
  // For a block that has just been read. A running job may remove its file, which is then held open.
  std::shared_ptr<const format::BlockSource> source_of(const Block& block, bool may_go);
  bool has_gone(const Block& block) const;

  const PackedRows<format::StepEnd>& steps() const { return steps_; }
  uint64_t steps_thinned_to() const { return steps_thinned_to_; }
  const std::vector<ClockPair>& clock_pairs() const { return clock_pairs_; }
  bool is_damaged() const { return is_damaged_; }

 private:
  struct Part {
    std::string path;
    std::optional<format::TraceFile> file;
    std::shared_ptr<const format::BlockSource> source;
  };

  void add_head(const std::string& path);
  void add_part(const std::string& path, bool may_be_cut, bool stays_open);
  void read_steps(const std::string& path);

  std::optional<uint64_t> recording_id_;
  std::vector<Part> parts_;
  std::optional<size_t> reopened_;
  size_t held_ = 0;
  std::vector<Block> blocks_;
  PackedRows<format::StepEnd> steps_;
  uint64_t steps_thinned_to_ = 1;
  std::vector<ClockPair> clock_pairs_;
  bool is_damaged_ = false;
};

}  // namespace opscope
