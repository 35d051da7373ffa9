#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "commands.hpp"

// The program's command queues, and the devices behind them, which this opens as a back end named "opencl".
namespace opscope::opencl {

// Work that one thread does for all. opscope's commands call the program back, and it may call OpenCL from
// there, so no lock can be held around them, and other threads wait only for a moment.
class Once {
 public:
  template <typename Work>
  void run(Work work) {
    std::thread::id none;
    if (done_) return;
    if (worker_.compare_exchange_strong(none, std::this_thread::get_id())) {
      work();
      done_ = true;
    }
    for (int round = 0; round < 1000 && !done_ && worker_ != std::this_thread::get_id(); ++round) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void reset() {
    worker_ = std::thread::id();
    done_ = false;
  }

 private:
  std::atomic<std::thread::id> worker_;
  std::atomic<bool> done_ = false;
};

struct Device {
  cl_device_id handle = nullptr;
  std::atomic<int32_t> number = -1;  // while it is not open
  std::atomic<bool> rests = false;
  Once opening;
  int64_t streams = 0;
  PendingCommands pending{};
};

// Where a command goes. The device lasts as long as the process.
struct Stream {
  Device* device;
  int64_t number;
};

// What the program asked for when it made a queue, before profiling was added.
struct QueueRequest {
  bool profiles = false;
  std::vector<cl_queue_properties> properties;
};

// Null if the device cannot be recorded. A runtime that has added a back end named "opencl" of its own by now
// keeps OpenCL to itself.
Device* device_for(cl_device_id handle) noexcept;
bool has_yielded() noexcept;
// Whether scopes around OpenCL's calls are this layer's to record.
bool is_in_charge() noexcept;

void add_queue(cl_command_queue queue, Device& device, QueueRequest request) noexcept;
void count_queue_reference(cl_command_queue queue, int change) noexcept;
std::optional<QueueRequest> request_of(cl_command_queue queue) noexcept;

// Nothing unless the queue's device is being recorded.
std::optional<Stream> recorded_stream(cl_command_queue queue) noexcept;
// Gives an id for the tasks of the call that the thread is about to make.
uint64_t report_launch() noexcept;
// Takes over the command's reference to its event.
void track(const Stream& stream, const Command& command) noexcept;

// After a wait, so that an _exit loses nothing that the program saw finish; and before a release, so that no
// event of ours keeps a queue or a context alive.
void report_finished_commands() noexcept;

}  // namespace opscope::opencl
