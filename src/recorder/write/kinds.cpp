#include "recorder/write/kinds.hpp"

#include <utility>
#include "recorder/failure.hpp"

uint64_t opscope_enabled_kinds = 0;

namespace opscope::recorder {

constinit std::atomic<uint64_t> recorded_kinds = 0;

namespace {

// The others say nothing of where captured work came from.
constexpr uint64_t kCapturedKinds =
    (kSubscribedBit - 1) & ~(1 << OPSCOPE_KIND_RUNTIME | 1 << OPSCOPE_KIND_STAGE | 1 << OPSCOPE_KIND_PYTHON);

// Under the state lock.
bool steps_are_counted = false;
bool has_subscriber = false;
int open_captures = 0;

constinit std::atomic<uint64_t> pause_count = 0;
constinit std::atomic<void (*)()> watchers[16];

void publish_kinds() {
  const uint64_t all = recorded_kinds | (steps_are_counted ? kRecordingBit : 0) |
                       (has_subscriber ? kSubscribedBit : 0) | (open_captures > 0 ? kCapturedKinds : 0);
  __atomic_store_n(&opscope_enabled_kinds, all, __ATOMIC_SEQ_CST);
}

}  // namespace

void set_recorded(StateLock& /*lock*/, uint64_t kinds, bool counts_steps) {
  recorded_kinds = kinds;
  if (std::exchange(steps_are_counted, counts_steps) && !counts_steps) ++pause_count;
  publish_kinds();
}

uint64_t pauses() { return pause_count; }

void set_subscribed(StateLock& /*lock*/, bool subscribed) {
  has_subscriber = subscribed;
  publish_kinds();
}

void count_captures(StateLock& /*lock*/, int change) {
  open_captures = std::max(open_captures + change, 0);
  publish_kinds();
}

void forget_captures(StateLock& lock) { count_captures(lock, -open_captures); }

void add_kind_watcher(StateLock& /*lock*/, void (*changed)()) {
  for (std::atomic<void (*)()>& watcher : watchers) {
    if (watcher != nullptr && watcher != changed) continue;
    watcher = changed;
    return;
  }
  throw Failure(OPSCOPE_ERROR_LIMIT, "16 functions watch the kinds already");
}

void tell_kind_watchers() {
  for (void (*const changed)() : watchers) {
    if (changed != nullptr) changed();
  }
}

void silence_kind_watchers() {
  for (std::atomic<void (*)()>& watcher : watchers) watcher = nullptr;
}

}  // namespace opscope::recorder
