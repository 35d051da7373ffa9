#pragma once

#include <opscope/opscope.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <string_view>

#include "../src/model/wait_keys.hpp"

// How the back ends tell what a call waits for. What they cannot tell, a reader infers.
namespace opscope {

// The work that a stream had been given by some time.
struct QueuedWork {
  int64_t stream = 0;
  int64_t by_ns = INT64_MAX;
};

// What the program's latest events stand for. Nobody waits for a slot that another thread is using.
class RecentEvents {
 public:
  void note(const void* event, QueuedWork work) noexcept {
    with_slot(event, [&](Slot& slot) {
      slot.event = event;
      slot.work = work;
    });
  }

  std::optional<QueuedWork> find(const void* event) noexcept {
    std::optional<QueuedWork> found;
    with_slot(event, [&](const Slot& slot) {
      if (event != nullptr && slot.event == event) found = slot.work;
    });
    return found;
  }

 private:
  struct Slot {
    std::atomic<bool> is_taken = false;
    const void* event = nullptr;
    QueuedWork work{0, 0};
  };

  template <typename Use>
  void with_slot(const void* event, Use use) {
    Slot& slot = slots_[std::hash<const void*>()(event) % slots_.size()];
    if (slot.is_taken.exchange(true, std::memory_order_acquire)) return;
    use(slot);
    slot.is_taken.store(false, std::memory_order_release);
  }

  std::array<Slot, 4093> slots_;
};

// The arguments of one call's scope.
class StatedWaits {
 public:
  void set_waiting_stream(int64_t stream) { waiting_stream_ = stream; }
  void add(std::optional<QueuedWork> work) {
    if (!work) return;
    size_t at = 0;
    while (at < count_ && awaited_[at].stream != work->stream) ++at;
    if (at < count_) awaited_[at].by_ns = std::max(awaited_[at].by_ns, work->by_ns);
    if (at == count_ && count_ < awaited_.size()) awaited_[count_++] = *work;
  }

  opscope_scope begin(opscope_kind kind, std::string_view name) const {
    static constexpr const char* kKeys[] = {kAwaitedStreamKey,  kEventAgeKey,       "awaited_stream_2",
                                            "event_age_ns_2",   "awaited_stream_3", "event_age_ns_3",
                                            "awaited_stream_4", "event_age_ns_4"};
    opscope_arg arguments[std::size(kKeys) + 1];
    size_t count = 0;
    if (waiting_stream_) arguments[count++] = {kWaitingStreamKey, OPSCOPE_ARG_INTEGER, {*waiting_stream_}};
    for (size_t at = 0; at < count_; ++at) {
      const auto [stream, by_ns] = awaited_[at];
      arguments[count++] = {kKeys[2 * at], OPSCOPE_ARG_INTEGER, {stream}};
      if (by_ns != INT64_MAX)
        arguments[count++] = {kKeys[2 * at + 1], OPSCOPE_ARG_INTEGER, {opscope_now_ns() - by_ns}};
    }
    return opscope_begin(kind, name.data(), name.size(), count > 0 ? arguments : nullptr, count);
  }

 private:
  std::optional<int64_t> waiting_stream_;
  std::array<QueuedWork, 4> awaited_;
  size_t count_ = 0;
};

}  // namespace opscope
