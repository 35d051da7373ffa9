#include "device.hpp"

#include <algorithm>

namespace example {

Device::Device() {
  const cl::Device device = context_.getInfo<CL_CONTEXT_DEVICES>().front();
  for (cl::CommandQueue& made : queues_) made = cl::CommandQueue(context_, device, CL_QUEUE_PROFILING_ENABLE);
  wants_counters_ = !opscope::option("task_counters").empty();
  if (!backend_.open_device(number_, device.getInfo<CL_DEVICE_NAME>().c_str()))
    throw std::runtime_error(opscope_last_error());
}

cl::Event Device::submit(int stream, const Task& task, const std::vector<cl::Event>& after, Mode mode) {
  OPSCOPE_SCOPE_KIND(opscope::Kind::runtime, "enqueue");
  const uint64_t launch = ++launches_;
  backend_.report_launch(launch);
  Pending pending{{}, &task, stream, launch, mode, opscope::now_ns(), 0};
  task.enqueue(queue(stream), after, pending.event);
  pending.after_ns = opscope::now_ns();
  if (opscope::is_recording_device(number_)) {
    const std::lock_guard lock(mutex_);
    pending_.push_back(pending);
  }
  return pending.event;
}

void Device::finish() {
  OPSCOPE_SCOPE_KIND(opscope::Kind::runtime, "finish");
  opscope_report_wait();
  for (const cl::CommandQueue& each : queues_) each.finish();
}

void Device::report(const Pending& done) {
  const cl_ulong start = done.event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
  const cl_ulong end = done.event.getProfilingInfo<CL_PROFILING_COMMAND_END>();
  if (done.task == nullptr) {
    opscope_report_marker(number_, done.id, end);
    return;
  }
  ++tasks_run_;
  busy_ns_ += end - start;
  opscope::DeviceTask task(number_, done.stream, start, end);
  task.launched_by(done.id);
  done.mode == Mode::graph ? task.with_id(done.task->id) : task.named(done.task->name);
  task.task_class = done.task->task_class;
  task.bytes = task.task_class == OPSCOPE_TASK_MEMORY ? done.task->size : 0;
  // OpenCL has no hardware counters, so this stands where they would go.
  const opscope_task_counter counter{"work_items", static_cast<double>(done.task->size)};
  task.counters = &counter;
  task.counter_count = wants_counters_ && task.bytes == 0 ? 1 : 0;
  task.report();
}

void Device::flush(int32_t /*device*/) {
  const std::lock_guard lock(mutex_);
  const auto running = std::find_if(pending_.begin(), pending_.end(), [](const Pending& pending) {
    return pending.event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() != CL_COMPLETE;
  });
  if (running == pending_.begin()) return;
  // OpenCL stamps a command as queued inside the call that queues it, so the quickest call ties the clocks
  // best.
  const Pending& quickest = *std::min_element(
      pending_.begin(), running,
      [](const Pending& a, const Pending& b) { return a.after_ns - a.before_ns < b.after_ns - b.before_ns; });
  const cl_ulong queued = quickest.event.getProfilingInfo<CL_PROFILING_COMMAND_QUEUED>();
  opscope_report_clock(number_, queued, quickest.before_ns, quickest.after_ns);
  std::for_each(pending_.begin(), running, [&](const Pending& done) { report(done); });
  pending_.erase(pending_.begin(), running);
}

const char* Device::stop(int32_t device) {
  flush(device);
  const std::lock_guard lock(mutex_);
  opscope_report_loss(
      device, std::ranges::count_if(pending_, [](const Pending& left) { return left.task != nullptr; }));
  pending_.clear();
  return nullptr;
}

const char* Device::synchronize(int32_t /*device*/) {
  finish();
  return nullptr;
}

const char* Device::queue_marker(int32_t /*device*/, void* stream, uint64_t marker) {
  Pending pending{{}, nullptr, 0, marker, Mode::eager, opscope::now_ns(), 0};
  static_cast<cl::CommandQueue*>(stream)->enqueueMarkerWithWaitList(nullptr, &pending.event);
  pending.after_ns = opscope::now_ns();
  const std::lock_guard lock(mutex_);
  pending_.push_back(pending);
  return nullptr;
}

}  // namespace example
