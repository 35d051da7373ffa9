#include "recorder/store/file_thread.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/own_descriptors.hpp"
#include "base/text.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((weak, visibility("default"))) void __tsan_init();

namespace opscope::recorder {
namespace {

constexpr int64_t kLongestSleepNs = 1'000'000'000;

// glibc opens a file under /proc the first time that it shrinks a thread's heap. That must not fall to a
// thread of the program's that frees what ours allocated.
void shrink_heap_once() {
  static std::atomic<bool> is_done = false;
  if (is_done.exchange(true)) return;
  std::array<void* volatile, 8> blocks{};
  for (void* volatile& block : blocks) block = std::malloc(100 << 10);
  for (void* const block : blocks) std::free(block);
}

std::thread start_or_refuse(const char* name, std::function<void()> work) {
  try {
    return start_thread(name, std::move(work));
  } catch (const std::system_error& error) {
    throw Error(concat("cannot start a thread: ", error.what(), "; raise the limit on processes"));
  }
}

}  // namespace

bool leave_shared_descriptors(int kept) {
  // ThreadSanitizer knows a descriptor by its number alone, and would report races in the program.
  return __tsan_init == nullptr && take_own_descriptors(kept);
}

void run_apart(const std::function<void()>& work) {
  const SignalsHeld held;
  std::exception_ptr thrown;
  start_or_refuse("opscope-files", [&] {
    leave_shared_descriptors();
    shrink_heap_once();
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
  }).join();
  if (thrown) std::rethrow_exception(thrown);
}

void FileThread::start() {
  const std::lock_guard lock(mutex_);
  if (thread_.joinable()) return;
  is_ending_ = false;
  thread_ = start_or_refuse(name_, [this] { serve(); });
}

void FileThread::end() {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) return;
  is_ending_ = true;
  pthread_kill(thread_.native_handle(), kWakeSignal);
  thread_.join();
  has_own_descriptors_ = false;
}

void FileThread::run(const std::function<void()>& errand) {
  // A handler that calls exit() would wait for this lock.
  const SignalsHeld held;
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) {
    errand();
    if (duties_.leave) duties_.leave();
    return;
  }
  const uint32_t rings = done_.rings();
  errand_ = &errand;
  pthread_kill(thread_.native_handle(), kWakeSignal);
  while (done_.rings() == rings) done_.wait(rings, kLongestSleepNs);
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

void FileThread::serve() {
  has_own_descriptors_ = leave_shared_descriptors();
  sigset_t wake;
  sigemptyset(&wake);
  sigaddset(&wake, kWakeSignal);
  while (!is_ending_) {
    if (const std::function<void()>* const errand = errand_.exchange(nullptr)) {
      try {
        (*errand)();
      } catch (...) {
        thrown_ = std::current_exception();
      }
      done_.ring();
    }
    const int64_t sleep_ns = duties_.tend ? duties_.tend() : kLongestSleepNs;
    const timespec timeout{sleep_ns / 1'000'000'000, sleep_ns % 1'000'000'000};
    sigtimedwait(&wake, nullptr, &timeout);
  }
  if (duties_.leave) duties_.leave();
}

}  // namespace opscope::recorder
