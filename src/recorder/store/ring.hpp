#pragma once

#include "format/block_encoder.hpp"
#include "recorder/store/step_log.hpp"

namespace opscope::recorder {

// Flight mode's events blocks, in a row of files whose oldest are removed. Blocks around slow steps are
// copied to kept files, which outlast those. What gives an int gives 0 or an errno.
class Ring {
 public:
  Ring(Allowance& allowance, format::BlockMaker& maker, uint32_t first_serial);

  // For a recording that had steps before it had a ring. With a row, it is known for a rank.
  void carry_over(const format::StepEnd& step, const ClockPair& now);
  // Rather than at each turn. They then outlive the last file of a process that is killed, but take more
  // room.
  void write_steps_at_once() { writes_steps_at_once_ = true; }

  // Whether the file is large or old enough. The next one must restate what is open.
  bool is_due(const ClockPair& now) const;
  // The next block has new events of the program's, and not only samples.
  void note_work();
  // Ends the file. Its steps get their rows first, as it may be removed from here on.
  int turn(const ClockPair& now);
  void thin_dead_steps() { steps_.thin_a_dead_recordings(); }

  int append(const format::BlockContents& contents, format::BlockEncoder& encoder, uint64_t events_before,
             uint64_t complete_ticks);
  uint32_t next_serial() const { return next_serial_; }

  // Keeps the events between these times, those that are still to be written too.
  void keep(uint64_t from_ticks, uint64_t until_ticks);

 private:
  void copy_to_kept(std::string_view block, uint32_t serial);

  Allowance& allowance_;
  format::BlockMaker& maker_;
  StepLog steps_;
  uint32_t part_ = 1;
  format::BlockFile file_;
  int64_t begun_ns_ = 0;
  bool has_work_ = false;
  uint32_t last_part_with_work_ = 0;
  uint32_t next_serial_;
  uint32_t kept_part_ = 0;
  std::optional<format::BlockFile> kept_;
  uint32_t last_kept_serial_ = 0;
  uint64_t keep_until_ticks_ = 0;  // 0 while nothing more is wanted
  bool writes_steps_at_once_ = false;
};

}  // namespace opscope::recorder
