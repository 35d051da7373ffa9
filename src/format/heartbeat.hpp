#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"

// The small file by which a recording shows that it lives, to readers that can see neither its process nor
// its pool.
namespace opscope::format {

inline constexpr int64_t kHeartbeatNs = 500'000'000;

struct Heartbeat {
  uint64_t recording_id = 0;
  uint64_t beats = 0;
  ClockPair clock;
  uint64_t complete_ticks = 0;   // every event before this is in the trace's blocks
  uint64_t allowance_bytes = 0;  // under a cap on the directory, what it may still write
  uint64_t control_bytes = 0;    // of the control file, that it has obeyed
  uint64_t paused = 0;
};

// Gives 0 or an errno.
int write_heartbeat(const std::string& stem, const Heartbeat& beat);
std::optional<Heartbeat> read_heartbeat(const std::string& stem);
void remove_heartbeat(const std::string& stem);

}  // namespace opscope::format
