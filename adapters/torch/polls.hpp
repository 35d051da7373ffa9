#pragma once

#include <opscope/opscope.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <string_view>
#include <utility>

namespace opscope::pytorch {

inline constexpr std::string_view kWait = "torch.distributed wait";  // as in heard_waits.hpp

// One thread's questions whether a collective is complete. To ask again from the same place, with no work in
// between, is to wait for it.
class Polls {
 public:
  void hear(const void* handle, bool is_complete, uint64_t place) {
    const auto end = pending_.begin() + pending_count_;
    const bool asks_again = std::find(pending_.begin(), end, Asked{handle, place}) != end;
    if (is_complete && !asks_again) return;
    if (has_worked()) finish();
    last_ns_ = opscope_now_ns();
    if (pending_count_ == 0) first_ns_ = last_ns_;
    is_loop_ = pending_count_ > 0 && (is_loop_ || asks_again);
    if (is_complete) return finish();
    if ((!asks_again || pending_count_ == 0) && pending_count_ < pending_.size())
      pending_[pending_count_++] = {handle, place};
  }

  // The thread begins to block, and its loop has lasted until now.
  void give_up() {
    if (is_loop_ && !has_worked()) last_ns_ = opscope_now_ns();
    finish();
  }

  // Call it when the thread turns to something else.
  void finish() {
    pending_count_ = 0;
    if (!std::exchange(is_loop_, false)) return;
    // The scope cannot begin before the thread's last event, such as an operator in the loop.
    const opscope_arg whole{"polled_ns", OPSCOPE_ARG_INTEGER, {.integer = last_ns_ - first_ns_}};
    opscope_past_scope(OPSCOPE_KIND_USER, kWait.data(), kWait.size(), &whole, 1, first_ns_, last_ns_);
  }

 private:
  using Asked = std::pair<const void*, uint64_t>;

  // Since the last question. A loop that sleeps has cold caches, and one that spins asks again at once. A
  // thread that lost its core to another has not slept.
  bool has_worked() {
    constexpr int64_t kMostSleepingCpuNs = 1'000'000, kMostSpinningCpuNs = 50'000;
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    const int64_t cpu_ns = used.tv_sec * 1'000'000'000 + used.tv_nsec;
    const int64_t used_ns = cpu_ns - std::exchange(cpu_ns_, cpu_ns);
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    if (std::exchange(sleeps_, usage.ru_nvcsw) == usage.ru_nvcsw) return used_ns > kMostSpinningCpuNs;
    return used_ns > std::clamp((opscope_now_ns() - last_ns_) / 2, kMostSpinningCpuNs, kMostSleepingCpuNs);
  }

  std::array<Asked, 32> pending_{};
  size_t pending_count_ = 0;
  int64_t first_ns_ = 0, last_ns_ = 0, cpu_ns_ = 0, sleeps_ = 0;
  bool is_loop_ = false;
};

}  // namespace opscope::pytorch
