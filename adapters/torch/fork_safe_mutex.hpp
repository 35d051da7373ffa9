#pragma once

#include <pthread.h>

#include <mutex>

namespace opscope::pytorch {

// One mutex for each tag, which is held across a fork, as data workers are forked while other threads run
// operators.
template <typename Tag>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace opscope::pytorch
