#pragma once

#include <CL/cl_icd.h>

#include <atomic>
#include <mutex>
#include <opscope/backend.hpp>
#include <vector>

namespace opscope::opencl {

// The rest of OpenCL: the next layer, or the loader.
extern const cl_icd_dispatch* next;

// Something that has been queued, with one reference to its event.
struct Command {
  cl_event event = nullptr;
  const char* name = nullptr;  // lasts as long as the process; null for a marker
  uint32_t task_class = OPSCOPE_TASK_COMPUTE;
  uint64_t bytes = 0;
  int64_t stream = 0;
  uint64_t id = 0;  // the launch, or the marker
  // Around the call that queued it. The device stamps it as queued in between, which ties the two clocks.
  // `after_ns` is 0 where that was not wanted.
  int64_t before_ns = 0;
  int64_t after_ns = 0;
  uint64_t end_ticks = 0;  // once it has finished
};

// One device's commands that have not been reported yet. They are polled, so nothing ever waits for them, and
// OpenCL runs no callback of ours.
class PendingCommands {
 public:
  void add(int32_t device, const Command& command) noexcept;
  // Once the clocks are tied, the first few commands after each report are enough to keep them so.
  bool wants_clock() const { return wants_clock_.load(std::memory_order_relaxed); }

  enum class Unfinished : bool { keep, lose };
  void report(int32_t device, Unfinished unfinished) noexcept;

 private:
  void report_clock(int32_t device, const std::vector<Command>& finished);

  std::mutex queue_mutex_;
  std::vector<Command> queued_;
  std::mutex report_mutex_;
  std::vector<Command> running_;
  std::vector<Command> finished_;  // kept, as a large allocation each time slows the driver's own small ones
  Command last_pair_;
  std::atomic<bool> has_pair_ = false, wants_clock_ = true;
};

}  // namespace opscope::opencl
