#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

// The two locks of everything that is not an event.
//
// The state lock guards the recorder's data. It is never held while anyone else's code runs, so a fork can
// wait for it. The turn keeps commands apart, and is held through the calls to back ends and listeners that
// they make.
namespace opscope::recorder {

class StateLock {
 public:
  StateLock() : lock_(mutex()) {}
  explicit StateLock(std::try_to_lock_t once) : lock_(mutex(), once) {}

  bool held() const { return lock_.owns_lock(); }

  // Runs the program's code. Whatever the turn does not guard may have changed afterwards.
  template <typename Call>
  auto call_out(Call call) {
    const Unlocked unlocked(lock_);
    return call();
  }

 protected:
  explicit StateLock(std::defer_lock_t deferred) : lock_(mutex(), deferred) {}
  std::unique_lock<std::mutex> lock_;

 private:
  static std::mutex& mutex();

  struct Unlocked {
    explicit Unlocked(std::unique_lock<std::mutex>& held) : lock(held) { lock.unlock(); }
    ~Unlocked() { lock.lock(); }
    std::unique_lock<std::mutex>& lock;
  };
};

class Turn : public StateLock {
 public:
  enum class Entry : uint8_t {
    alone,    // throws Failure if this thread has the turn already
    nested,   // goes on within this thread's turn, if it has one
    briefly,  // gives up after a moment, or if this thread has the turn already; see held()
  };

  explicit Turn(Entry entry = Entry::alone);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  // In a forked child, where the thread that had the turn is gone.
  static void forget_owner();

 private:
  bool outermost_ = false;
};

// The program's callbacks, which threads use without a lock and whose removal must wait for those uses.
template <typename Value>
class Retirable {
 public:
  explicit Retirable(Value value)
      : shared_(new Value(std::move(value)), [unused = unused_](const Value* last) {
          delete last;
          *unused = true;
        }) {}

  const Value* operator->() const { return shared_.get(); }
  std::shared_ptr<const Value> share() const { return shared_; }

  // Call it with no lock held.
  void wait_until_unused() && {
    shared_.reset();
    while (!*unused_) usleep(50);
  }

 private:
  std::shared_ptr<std::atomic<bool>> unused_ = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<const Value> shared_;
};

}  // namespace opscope::recorder
