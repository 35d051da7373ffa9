#pragma once

#include <csignal>
#include <exception>
#include <mutex>

#include "recorder/host.hpp"

// A program may close or replace any descriptor of its own table at any moment. So the recorder opens files
// only on threads that have a table to themselves.
namespace opscope::recorder {

// Gives the calling thread a table that holds `kept` alone, if that is a descriptor. False where the system
// forbids it. Such a thread has no standard error, must run none of the program's code, and must not be the
// last of the process, which runs the exit handlers.
bool leave_shared_descriptors(int kept = -1);

// Does `work` on such a thread, and waits for it. Throws what it throws, or Error if there is no thread to be
// had.
void run_apart(const std::function<void()>& work);

// Such a thread that stays, and does errands one at a time.
class FileThread {
 public:
  // It wakes the thread, which has it blocked and waits for it, so there is no handler. Linux never sends it.
  static constexpr int kWakeSignal = SIGSTKFLT;

  // Both run on the thread.
  struct Duties {
    std::function<int64_t()> tend;  // whenever it wakes; gives how many nanoseconds it may then sleep
    std::function<void()> leave;
  };

  explicit FileThread(const char* name, Duties duties = {}) : name_(name), duties_(std::move(duties)) {}
  FileThread(const FileThread&) = delete;
  FileThread& operator=(const FileThread&) = delete;
  ~FileThread() { end(); }

  // Each may be called again. start() throws Error.
  void start();
  void end();
  // As run_apart. While it is not started, the caller does the errand: that is after the main thread's end,
  // when the end of a new thread could run the exit handlers a second time.
  void run(const std::function<void()>& errand);

  // For errands and duties.
  bool has_own_descriptors() const { return has_own_descriptors_; }

 private:
  void serve();

  const char* name_;
  Duties duties_;
  std::mutex mutex_;
  std::thread thread_;
  std::atomic<const std::function<void()>*> errand_ = nullptr;
  std::atomic<bool> is_ending_ = false;
  std::exception_ptr thrown_;
  Bell done_;
  bool has_own_descriptors_ = false;
};

}  // namespace opscope::recorder
