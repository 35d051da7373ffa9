#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace opscope::cuda {

// Tells from the last few seconds' tasks whether the host's launches set the program's pace. CUPTI adds
// microseconds to each, which costs nothing while the GPU has work queued.
class LaunchLoad {
 public:
  void add(int64_t start_ns, int64_t end_ns, bool is_replayed, bool is_communication) {
    has_communication_ = has_communication_ || is_communication;
    if (recent_[1].span_ns > kStretchNs) recent_[0] = std::exchange(recent_[1], {});
    const int64_t pause_ns = std::clamp<int64_t>(start_ns - last_ns_, 0, kLongestPauseNs);
    recent_[1].span_ns += pause_ns + std::max<int64_t>(end_ns - std::max(start_ns, last_ns_), 0);
    recent_[1].launches += is_replayed ? 0 : 1;
    recent_[1].busy_ns += end_ns - start_ns;
    last_ns_ = std::max(last_ns_, end_ns);
  }

  // Never in a job with collectives, as only their kernels tell which rank is late.
  bool is_costly() const {
    const auto& [earlier, later] = recent_;
    const int64_t span_ns = earlier.span_ns + later.span_ns;
    return !has_communication_ && span_ns < (earlier.launches + later.launches) * kLongestCostlyGapNs &&
           earlier.busy_ns + later.busy_ns < span_ns / 4 * 3;
  }

 private:
  static constexpr int64_t kStretchNs = 3'000'000'000;
  // One that is longer, as for start-up or a checkpoint, says nothing of the steps.
  static constexpr int64_t kLongestPauseNs = 250'000'000;
  // From one launch to the next. Above it, their tasks cost the host under a hundredth of its time.
  static constexpr int64_t kLongestCostlyGapNs = 400'000;

  struct Stretch {
    int64_t span_ns = 0, launches = 0, busy_ns = 0;
  };

  std::array<Stretch, 2> recent_;
  int64_t last_ns_ = 0;
  bool has_communication_ = false;
};

}  // namespace opscope::cuda
