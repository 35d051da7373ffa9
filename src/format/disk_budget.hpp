#pragma once

#include <optional>
#include <string>

#include "base/file.hpp"

// Flight mode's limits on a trace directory, which all of a job's processes share. A process writes only
// within its allowance, which its heartbeat shows. To get more, it counts the files and the others'
// allowances, under a lock, and removes what is oldest.
namespace opscope::format {

// With no heartbeat for so long, and no pool in the directory, a process no longer holds any of the cap.
inline constexpr int64_t kPresumedDeadNs = 600'000'000'000;

struct FlightLimits {
  uint64_t max_bytes = UINT64_MAX;
  int64_t keep_ns = INT64_MAX;

  // For a process that writes only samples, as in a hang: the first part of its ring that has nothing else.
  // Only those parts go for their age, so what led up to a hang stays, in every rank.
  std::optional<uint32_t> idle_from_part{};

  bool has_cap() const { return max_bytes != UINT64_MAX; }
  uint64_t kept_bytes() const { return has_cap() ? max_bytes / 4 : 256 << 20; }
  uint64_t steps_bytes() const { return has_cap() ? max_bytes / 8 : 64 << 20; }
};

struct OvergrownSteps {
  std::string path;
  uint64_t bytes = 0;
};

// Holds the directory's lock for as long as it lives.
class DiskBudget {
 public:
  // `own_stem`'s allowance is not counted.
  DiskBudget(const std::string& directory, std::string own_stem, FlightLimits limits);
  DiskBudget(const DiskBudget&) = delete;
  DiskBudget& operator=(const DiskBudget&) = delete;
  ~DiskBudget();

  // False if a process that is frozen has the lock. Nothing may be added to the directory then.
  bool is_locked() const { return is_locked_; }
  // Removes what the limits no longer allow, and then what stands in the way of `bytes` more. False if that
  // is not enough, or if what cannot be removed would then leave less than `free_bytes` of the cap.
  bool make_room(uint64_t bytes, uint64_t free_bytes = 0);

  // Of other recordings, as make_room found them.
  size_t live_recordings() const { return live_recordings_; }
  // What each recording's rows of steps may take.
  uint64_t steps_share_bytes() const { return limits_.steps_bytes() / (recordings_with_steps_ + 1); }
  // The largest such file of a dead recording, if it is over its share and all together are over theirs.
  std::optional<OvergrownSteps> overgrown_steps() const;

 private:
  std::string directory_, own_stem_;
  FlightLimits limits_;
  File lock_;
  bool is_locked_ = true;
  size_t live_recordings_ = 0;
  size_t recordings_with_steps_ = 0;
  uint64_t all_steps_bytes_ = 0;
  OvergrownSteps largest_dead_steps_;
};

// What a file of this size takes of the cap.
inline uint64_t bytes_on_disk(uint64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

}  // namespace opscope::format
