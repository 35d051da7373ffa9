#include "recorder/locks.hpp"

#include <new>
#include <thread>

#include "recorder/failure.hpp"

namespace opscope::recorder {
namespace {

// None has a destructor that does anything, so they serve until the process is gone.
constinit std::mutex state_mutex;
constinit std::mutex turn_mutex;
std::atomic<std::thread::id> turn_owner;

bool lock_within_a_second(std::mutex& mutex) {
  for (int attempt = 0; attempt < 1000; ++attempt, usleep(1000)) {
    if (mutex.try_lock()) return true;
  }
  return false;
}

}  // namespace

std::mutex& StateLock::mutex() { return state_mutex; }

Turn::Turn(Entry entry) : StateLock(std::defer_lock) {
  if (turn_owner == std::this_thread::get_id()) {
    if (entry == Entry::alone) {
      throw Failure(OPSCOPE_ERROR_IN_CALLBACK,
                    "a back end or a listener gave a command from inside its callback");
    }
    if (entry == Entry::nested) lock_.lock();
    return;
  }
  if (entry != Entry::briefly) {
    turn_mutex.lock();
    lock_.lock();
  } else if (!lock_within_a_second(turn_mutex)) {
    return;
  } else if (lock_within_a_second(state_mutex)) {
    lock_ = std::unique_lock(state_mutex, std::adopt_lock);
  }
  turn_owner = std::this_thread::get_id();
  outermost_ = true;
}

Turn::~Turn() {
  if (!outermost_) return;
  turn_owner = std::thread::id();
  turn_mutex.unlock();
}

void Turn::forget_owner() {
  if (turn_owner == std::this_thread::get_id()) return;
  new (&turn_mutex) std::mutex;
  turn_owner = std::thread::id();
}

}  // namespace opscope::recorder
