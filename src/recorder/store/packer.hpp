#pragma once

#include <array>
#include <deque>
#include <vector>

#include "base/clock.hpp"
#include "format/block_encoder.hpp"
#include "format/default_cap.hpp"
#include "recorder/steps/slowness.hpp"
#include "recorder/store/detail_meter.hpp"
#include "recorder/store/pool.hpp"
#include "recorder/store/ring.hpp"
#include "recorder/store/usage_meter.hpp"
#include "recorder/write/site_table.hpp"

namespace opscope::recorder {

// Moves events from the pool to the trace file. A chunk is recycled only once its block is written, so after
// a kill, or while the disk is full, every event is in one or the other. One thread uses it at a time.
class Packer {
 public:
  // In place of an errno.
  static constexpr int kPoolWasCut = -1;

  enum class Reach : uint8_t {
    sealed,      // the chunks that writers have finished with
    everything,  // what they have written so far in the others too
    end,         // and the recording's end
  };

  // `first_definitions` make the trace file. With `cap_watch`, it begins to fly when that says so. Throws
  // Error.
  Packer(Pool& pool, const SiteTable& sites, TickClock clock, const ClockPair& start, Allowance& allowance,
         bool flies, std::optional<format::CapWatch> cap_watch, std::string_view first_definitions);

  // Gives 0 or an errno. After a failure, the next call takes up the same work. A sweep that `meters` adds a
  // reading of the process's counters, and needs a thread with its own descriptors.
  int pack(Reach reach, bool meters);
  // What write_definitions() cannot write goes first at the next pack().
  void define(std::string_view payload) { definitions_.emplace_back(payload); }
  int write_definitions();
  const std::string& path() const { return file_.path(); }

  // The next sweep states every thread's open scopes again, for readers of the trace's end alone.
  void restate();
  void keep(uint64_t from_ticks, uint64_t until_ticks);
  void look_for(SlowScopes slow_scopes) { slow_scopes_.emplace(std::move(slow_scopes)); }
  void meter_detail(bool counts_calls) { detail_.emplace(sites_, counts_calls); }
  uint64_t detail_events() const { return detail_ ? detail_->events() : 0; }

 private:
  // How much of a chunk is in the trace file.
  struct Packed {
    uint32_t events = 0;
    uint32_t length = 0;
    bool begun = false;
  };
  // What a chunk holds so far.
  struct Filling {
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

  std::vector<Filling> unsealed_fillings(bool all) const;
  std::vector<Snapshot> changed_snapshots(bool all) const;
  // A record, or nothing.
  std::string read_usage(Reach reach, bool has_events, uint64_t ticks);
  void begin_ring();
  void mind_default_cap(bool asks_others);
  int append_definitions(std::string_view payload, uint32_t serial = 0);
  int write_sites();
  int write_block(std::span<Filling> fillings, const format::StateRecord& state);

  Pool& pool_;
  const SiteTable& sites_;
  TickClock clock_;
  ClockPair start_;
  Allowance& allowance_;
  format::BlockMaker maker_;
  format::BlockFile file_;
  std::optional<Ring> ring_;
  // These three serve until there is a ring.
  std::optional<format::CapWatch> cap_watch_;
  uint32_t next_serial_ = 1;
  std::optional<format::StepEnd> last_step_;
  uint64_t events_ = 0;  // in the blocks so far
  bool restates_ = false;
  std::optional<SlowScopes> slow_scopes_;
  std::optional<DetailMeter> detail_;
  UsageMeter meter_;
  format::BlockEncoder encoder_;
  std::vector<Packed> packed_;
  std::vector<Pool::ChunkId> sealed_;  // collected, and not yet written
  std::array<uint32_t, format::kStackSlots> stack_versions_{};
  std::string written_state_;
  std::deque<std::string> definitions_;
};

}  // namespace opscope::recorder
