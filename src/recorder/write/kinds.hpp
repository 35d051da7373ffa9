#pragma once

#include <opscope/opscope.h>

#include <atomic>

#include "recorder/locks.hpp"

// What is wanted of the program's events just now. opscope_enabled_kinds, which callers look at, is all of
// this together.
namespace opscope::recorder {

inline constexpr uint64_t kSubscribedBit = uint64_t{1} << 62;
inline constexpr uint64_t kRecordingBit = uint64_t{1} << 63;

// A bit for each kind that goes to the file, and kRecordingBit while events of no kind do.
extern std::atomic<uint64_t> recorded_kinds;

inline bool is_recorded(opscope_kind kind) {
  return kind < OPSCOPE_KIND_LIMIT && (recorded_kinds.load(std::memory_order_relaxed) >> kind & 1) != 0;
}
inline bool keeps_events() { return (recorded_kinds.load(std::memory_order_relaxed) & kRecordingBit) != 0; }

// Outside a window of steps nothing is recorded, and steps must still be counted.
void set_recorded(StateLock& lock, uint64_t kinds, bool counts_steps);
// Changes whenever steps stop being counted.
uint64_t pauses();
void set_subscribed(StateLock& lock, bool subscribed);
void count_captures(StateLock& lock, int change);
void forget_captures(StateLock& lock);

// Throws Failure.
void add_kind_watcher(StateLock& lock, void (*changed)());
// With no lock held, after whatever may have changed the kinds.
void tell_kind_watchers();
void silence_kind_watchers();

}  // namespace opscope::recorder
