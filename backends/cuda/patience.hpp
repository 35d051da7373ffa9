#pragma once

#include <opscope/opscope.h>
#include <unistd.h>

namespace opscope::cuda {

inline constexpr int64_t kShortPatienceNs = 200'000'000;
inline constexpr int64_t kLongPatienceNs = 2'000'000'000;

// The back end never waits without a limit: a kernel may hang, and the host must not. Gives whether `is_done`
// came true.
template <typename Condition>
bool wait_until(Condition is_done, int64_t patience_ns = kLongPatienceNs) {
  const int64_t until_ns = opscope_now_ns() + patience_ns;
  while (!is_done()) {
    if (opscope_now_ns() >= until_ns) return false;
    usleep(1000);
  }
  return true;
}

}  // namespace opscope::cuda
