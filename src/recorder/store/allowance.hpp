#pragma once

#include <utility>

#include "format/disk_budget.hpp"
#include "format/heartbeat.hpp"
#include "format/trace_writer.hpp"

namespace opscope::recorder {

// What a recording may add to its directory, and the heartbeat that shows it. Without a cap that is anything.
class Allowance {
 public:
  Allowance(std::string stem, uint64_t recording_id, format::FlightLimits limits);

  const std::string& stem() const { return stem_; }
  uint64_t recording_id() const { return beat_.recording_id; }
  const format::FlightLimits& limits() const { return limits_; }

  // For a recording that began with no cap.
  void impose_cap(uint64_t bytes);
  void set_idle_from_part(std::optional<uint32_t> part) { limits_.idle_from_part = part; }

  // Each gives 0 or an errno.
  int spend(uint64_t bytes);
  // Pools never shrink, so they must leave room for the blocks that empty them.
  int spend_on_pool(uint64_t bytes);
  // Removes what the limits no longer allow, and starts a new allowance of at least `bytes`.
  int renew(uint64_t bytes = 0, uint64_t free_bytes = 0);
  int append(format::BlockFile& file, std::string_view block);

  // Whether so much can be spent without looking at the directory.
  bool covers(uint64_t bytes) const { return !limits_.has_cap() || bytes <= left_bytes_; }
  // The size of a ring file.
  uint64_t portion_bytes() const { return portion_bytes_; }
  // The pools of all processes start within a quarter of the cap.
  uint64_t first_pool_bytes() const { return first_pool_bytes_; }
  uint64_t steps_bytes() const { return steps_bytes_; }
  // What the last renewal found, once.
  std::optional<format::OvergrownSteps> take_overgrown_steps() {
    return std::exchange(overgrown_steps_, std::nullopt);
  }

  void beat(const ClockPair& clock, uint64_t complete_ticks, uint64_t control_bytes, bool paused);

 private:
  void lapse_if_silent();

  std::string stem_;
  format::FlightLimits limits_;
  format::Heartbeat beat_;
  uint64_t left_bytes_ = 0;
  uint64_t spare_bytes_ =
      16 << 10;  // asked for ahead; it grows as it is used, so an idle process holds little
  int64_t shown_ns_ = 0, pool_refused_until_ns_ = 0;
  uint64_t portion_bytes_ = 8 << 20;
  uint64_t first_pool_bytes_ = UINT64_MAX;
  uint64_t steps_bytes_;
  std::optional<format::OvergrownSteps> overgrown_steps_;
};

}  // namespace opscope::recorder
