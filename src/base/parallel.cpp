#include "base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace opscope {

namespace {

thread_local size_t threads_at_work = 1;

}  // namespace

size_t spare_cores() { return std::max<size_t>(usable_cores() / threads_at_work, 1) - 1; }

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return static_cast<size_t>(CPU_COUNT(&cores));
  return std::max(1U, std::thread::hardware_concurrency());
}

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const size_t thread_count = std::min(count, usable_cores()), outer_count = threads_at_work;
  const auto drain = [&] {
    threads_at_work = outer_count * thread_count;
    try {
      for (size_t item = next++; item < count && !failed; item = next++) work(item);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    threads_at_work = outer_count;
  };
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < thread_count; ++i) threads.emplace_back(drain);
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opscope
