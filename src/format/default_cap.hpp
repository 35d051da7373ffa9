#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

// The cap on a directory for which none was given. Recordings write plain trace files, and take no lock,
// until the directory holds half of it. That half stays, and the rest is flight mode's.
namespace opscope::format {

inline constexpr std::string_view kCapFile = "opscope.cap";

// `room_bytes` is what the disk would have free without the trace.
uint64_t default_cap_bytes(uint64_t room_bytes, int32_t ranks);

// One recording's look-out for that moment.
class CapWatch {
 public:
  CapWatch(std::string directory, int32_t ranks, uint64_t recording_id);

  // Gives the cap once it is near. With `asks_others` it surely looks whether another process has found so.
  std::optional<uint64_t> look(uint64_t own_bytes, bool asks_others);

 private:
  std::optional<uint64_t> announced() const;
  std::optional<uint64_t> measure(uint64_t own_bytes);
  uint64_t draw_interval_bytes(uint64_t cap_bytes);

  std::string directory_;
  int32_t ranks_;
  std::minstd_rand chance_;
  uint64_t measure_at_bytes_;
  uint64_t ask_at_bytes_ = 0;
};

// Counts the ended recordings that the default cap removed whole. The first needs the directory's lock.
void note_removed_recording(const std::string& directory);
uint64_t count_removed_recordings(const std::string& directory);

}  // namespace opscope::format
