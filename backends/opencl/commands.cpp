#include "commands.hpp"

#include <algorithm>
#include <memory>

namespace opscope::opencl {

const cl_icd_dispatch* next = nullptr;

namespace {

// Far above what a device's queues hold, unless the device has stopped.
constexpr size_t kMostPending = 1 << 18;
constexpr int64_t kClockEveryNs = 10'000'000;
constexpr size_t kTimedInARow = 16;

// 0 if it is not known.
uint64_t ticks_of(const Command& command, cl_profiling_info moment) {
  cl_ulong ticks = 0;
  return next->clGetEventProfilingInfo(command.event, moment, sizeof ticks, &ticks, nullptr) == CL_SUCCESS
             ? ticks
             : 0;
}

cl_int progress_of(const Command& command) {
  cl_int progress = CL_COMPLETE;
  const cl_int code = next->clGetEventInfo(command.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof progress,
                                           &progress, nullptr);
  return code == CL_SUCCESS ? progress : code;
}

void lose(int32_t device, const Command& command) {
  if (command.name != nullptr) opscope_report_loss(device, 1);
  next->clReleaseEvent(command.event);
}

void report_finished(int32_t device, const std::vector<Command>& finished) {
  for (const Command& command : finished) {
    const uint64_t end_ticks = command.end_ticks;
    if (command.name == nullptr) {
      opscope_report_marker(device, command.id, end_ticks);
    } else {
      const uint64_t start_ticks = ticks_of(command, CL_PROFILING_COMMAND_START);
      DeviceTask task(device, command.stream, start_ticks, start_ticks != 0 ? end_ticks : 0);
      task.task_class = command.task_class;
      task.bytes = command.bytes;
      task.named(command.name).launched_by(command.id).report();
    }
    next->clReleaseEvent(command.event);
  }
}

}  // namespace

void PendingCommands::add(int32_t device, const Command& command) noexcept {
  try {
    const std::lock_guard lock(queue_mutex_);
    if (queued_.size() == kTimedInARow && has_pair_) wants_clock_ = false;
    if (queued_.size() < kMostPending) return queued_.push_back(command);
  } catch (const std::exception&) {
    // It is lost like one that found no room.
  }
  lose(device, command);
}

// A pair every few milliseconds is plenty, unless a much tighter one comes.
void PendingCommands::report_clock(int32_t device, const std::vector<Command>& finished) {
  const auto width_ns = [](const Command& command) {
    return command.after_ns != 0 ? command.after_ns - command.before_ns : INT64_MAX;
  };
  const auto tightest = std::ranges::min_element(finished, {}, width_ns);
  if (tightest == finished.end() || tightest->after_ns == 0) return;
  if (tightest->before_ns - last_pair_.before_ns < kClockEveryNs &&
      2 * width_ns(*tightest) > width_ns(last_pair_))
    return;
  if (const uint64_t ticks = ticks_of(*tightest, CL_PROFILING_COMMAND_QUEUED)) {
    opscope_report_clock(device, ticks, tightest->before_ns, tightest->after_ns);
    last_pair_ = *tightest;
    has_pair_ = true;
  }
}

void PendingCommands::report(int32_t device, Unfinished unfinished) noexcept try {
  // A reporter may call OpenCL from inside a report.
  static thread_local bool is_reporting = false;
  if (is_reporting) return;
  is_reporting = true;
  const std::unique_ptr<bool, void (*)(bool*)> leave(&is_reporting, [](bool* flag) { *flag = false; });
  const std::lock_guard reporting(report_mutex_);
  {
    const std::lock_guard lock(queue_mutex_);
    if (running_.size() < kMostPending || unfinished == Unfinished::lose) {
      running_.insert(running_.end(), queued_.begin(), queued_.end());
      queued_.clear();
      wants_clock_ = true;
    }
  }
  finished_.clear();
  finished_.reserve(running_.size());
  size_t kept = 0;
  for (Command& command : running_) {
    // Only a command that has finished has an end, so that spares most of them a second question.
    command.end_ticks = ticks_of(command, CL_PROFILING_COMMAND_END);
    const cl_int progress = command.end_ticks != 0 ? CL_COMPLETE : progress_of(command);
    if (progress > CL_COMPLETE && unfinished == Unfinished::keep) {
      running_[kept++] = command;
    } else if (progress == CL_COMPLETE) {
      if (command.end_ticks == 0) command.end_ticks = ticks_of(command, CL_PROFILING_COMMAND_END);
      finished_.push_back(command);
    } else {
      lose(device, command);
    }
  }
  running_.resize(kept);
  report_clock(device, finished_);
  report_finished(device, finished_);
  // The device may be reset next, and its clock is then tied afresh.
  if (unfinished == Unfinished::lose) {
    last_pair_ = {};
    has_pair_ = false;
  }
} catch (const std::exception&) {
  // Out of memory before anything was taken out, so the next time has them all.
}

}  // namespace opscope::opencl
