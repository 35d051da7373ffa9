// The runtime's device: two OpenCL queues, and the opscope back end that reports what they ran.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <array>
#include <deque>
#include <mutex>
#include <opscope/backend.hpp>

namespace example {

// One piece of work for a queue.
struct Task {
  std::string name;
  uint32_t task_class = OPSCOPE_TASK_COMPUTE;
  size_t size = 0;  // in work items, or for a copy in bytes
  std::function<void(const cl::CommandQueue&, const std::vector<cl::Event>& after, cl::Event& done)> enqueue;
  uint16_t id = 0;  // on its stream, once it is in a graph
};

// Like an accelerator, it tells which of a graph's tasks ran only by stream and id. An eager task has a name.
enum class Mode { graph, eager };

class Device final : public opscope::DeviceDriver {
 public:
  Device();

  int32_t number() const { return number_; }
  const cl::Context& context() const { return context_; }
  cl::CommandQueue& queue(int stream) { return queues_.at(stream); }

  cl::Event submit(int stream, const Task& task, const std::vector<cl::Event>& after, Mode mode);
  void finish();

  // By OpenCL's own events, to check the trace against.
  uint64_t tasks_run() const { return tasks_run_; }
  uint64_t busy_ns() const { return busy_ns_; }

  void flush(int32_t device) override;
  const char* stop(int32_t device) override;
  const char* synchronize(int32_t device) override;
  const char* queue_marker(int32_t device, void* stream, uint64_t marker) override;

 private:
  struct Pending {  // NOLINT(bugprone-exception-escape): assigning a cl::Event can throw
    cl::Event event;
    const Task* task;  // null for a marker
    int stream;
    uint64_t id;  // the marker or the launch
    Mode mode;
    int64_t before_ns, after_ns;
  };

  void report(const Pending& done);

  cl::Context context_{CL_DEVICE_TYPE_DEFAULT};
  std::array<cl::CommandQueue, 2> queues_;
  int32_t number_ = OPSCOPE_NEXT_DEVICE;
  uint64_t launches_ = 0;
  std::mutex mutex_;
  std::deque<Pending> pending_;
  bool wants_counters_ = false;
  uint64_t tasks_run_ = 0, busy_ns_ = 0;
  // Under this name it takes the place of opscope's own OpenCL layer, so that no task is reported twice.
  opscope::Backend backend_{"opencl", *this};
};

}  // namespace example
