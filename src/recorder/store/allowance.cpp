#include "recorder/store/allowance.hpp"

#include <algorithm>
#include <filesystem>

namespace opscope::recorder {

using format::bytes_on_disk;

Allowance::Allowance(std::string stem, uint64_t recording_id, format::FlightLimits limits)
    : stem_(std::move(stem)), limits_(limits), beat_{recording_id}, steps_bytes_(limits.steps_bytes()) {
  limits_.idle_from_part = 0;
}

void Allowance::impose_cap(uint64_t bytes) {
  limits_.max_bytes = bytes;
  steps_bytes_ = limits_.steps_bytes();
}

int Allowance::renew(uint64_t bytes, uint64_t free_bytes) {
  constexpr uint64_t kHeartbeatBytes = 4096;
  format::DiskBudget budget(std::filesystem::path(stem_).parent_path(), stem_, limits_);
  if (!budget.is_locked()) return EBUSY;
  if (!budget.make_room(bytes + kHeartbeatBytes, free_bytes)) return EDQUOT;
  steps_bytes_ = budget.steps_share_bytes();
  overgrown_steps_ = budget.overgrown_steps();
  if (!limits_.has_cap()) return 0;
  portion_bytes_ =
      std::clamp<uint64_t>(limits_.max_bytes / 16 / (budget.live_recordings() + 2), 32 << 10, 8 << 20);
  const uint64_t others = budget.live_recordings();
  first_pool_bytes_ = std::min(2 * portion_bytes_, limits_.max_bytes / 4 / (others + 1) / (others + 2));
  spare_bytes_ = std::min(2 * spare_bytes_, portion_bytes_);
  if (budget.make_room(bytes + spare_bytes_ + kHeartbeatBytes)) bytes += spare_bytes_;
  shown_ns_ = clock_ns(CLOCK_BOOTTIME);
  beat_.allowance_bytes = bytes;
  const int code = write_heartbeat(stem_, beat_);
  left_bytes_ = code == 0 ? bytes : 0;
  return code;
}

// After a long silence, other processes take this one for dead, and no longer count its allowance.
void Allowance::lapse_if_silent() {
  if (clock_ns(CLOCK_BOOTTIME) - shown_ns_ > format::kPresumedDeadNs / 4) left_bytes_ = 0;
}

int Allowance::spend(uint64_t bytes) {
  if (!limits_.has_cap()) return 0;
  lapse_if_silent();
  if (const int code = covers(bytes) ? 0 : renew(bytes)) return code;
  left_bytes_ -= bytes;
  return 0;
}

int Allowance::spend_on_pool(uint64_t bytes) {
  constexpr int64_t kRetryNs = 1'000'000'000;
  if (bytes == 0) return 0;
  const int64_t now_ns = clock_ns(CLOCK_BOOTTIME);
  if (now_ns < pool_refused_until_ns_) return EDQUOT;
  const int code = renew(bytes, limits_.max_bytes / 3);
  if (code == EDQUOT) pool_refused_until_ns_ = now_ns + kRetryNs;
  return code != 0 ? code : spend(bytes);
}

int Allowance::append(format::BlockFile& file, std::string_view block) {
  const uint64_t end = std::max<uint64_t>(file.bytes(), sizeof(format::FileHeader)) + block.size();
  const int code = spend(bytes_on_disk(end) - bytes_on_disk(file.bytes()));
  return code != 0 ? code : file.append(block);
}

// The allowance that it shows stays as it was granted. Another process may have counted our files before they
// grew.
void Allowance::beat(const ClockPair& clock, uint64_t complete_ticks, uint64_t control_bytes, bool paused) {
  lapse_if_silent();
  shown_ns_ = clock_ns(CLOCK_BOOTTIME);
  beat_ = {beat_.recording_id,    beat_.beats + 1, clock,           complete_ticks,
           beat_.allowance_bytes, control_bytes,   paused ? 1U : 0U};
  write_heartbeat(stem_, beat_);
}

}  // namespace opscope::recorder
