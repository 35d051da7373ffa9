#pragma once

#include <array>
#include <deque>
#include <vector>

#include "base/clock.hpp"
#include "format/block_encoder.hpp"
#include "format/trace_writer.hpp"
#include "recorder/pool.hpp"
#include "recorder/site_table.hpp"

namespace opscope::recorder {

// Moves events from the pool to the trace file. A chunk is recycled only once its block is written, so after
// a kill, or while the disk is full, every event is in one or the other. One thread uses it at a time.
class Packer {
 public:
  enum class Reach : uint8_t {
    sealed,      // the chunks that writers have finished with
    everything,  // what they have written so far in the others too
    end,         // and the recording's end
  };

  Packer(Pool& pool, const SiteTable& sites, TickClock clock, format::TraceWriter writer);

  // Gives 0 or an errno. After a failure, the next call takes up the same work.
  int pack(Reach reach);
  // What cannot be written now goes first at the next pack().
  void define(std::string_view payload);
  const std::string& path() const { return writer_.path(); }

 private:
  // How much of a chunk is in the trace file.
  struct Packed {
    uint32_t events = 0;
    uint32_t length = 0;
    bool begun = false;
  };
  struct Piece {
    Pool::ChunkId chunk;
    uint32_t length;
    bool sealed;
    uint32_t events = 0;
  };
  struct Snapshot {
    uint32_t slot;
    uint32_t version;
    bool abandoned;
    format::RunRecord run;
  };

  std::vector<Piece> unsealed_pieces() const;
  std::vector<Snapshot> changed_snapshots() const;
  int write_definitions();
  int write_sites();
  int write_block(std::span<Piece> pieces, const format::StateRecord& state);

  Pool& pool_;
  const SiteTable& sites_;
  TickClock clock_;
  format::TraceWriter writer_;
  format::BlockEncoder encoder_;
  std::vector<Packed> packed_;
  std::vector<Pool::ChunkId> sealed_;  // collected, and not yet written
  std::array<uint32_t, format::kStackSlots> stack_versions_{};
  std::string written_state_;
  std::deque<std::string> definitions_;
};

}  // namespace opscope::recorder
