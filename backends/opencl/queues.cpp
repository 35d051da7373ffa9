#include "queues.hpp"

#include <algorithm>
#include <list>
#include <shared_mutex>
#include <unordered_map>

namespace opscope::opencl {
namespace {

using Unfinished = PendingCommands::Unfinished;

struct Queue {
  Stream stream;
  QueueRequest request;
  int references = 1;
};

class Driver final : public DeviceDriver {
 public:
  Device* device_of(cl_device_id handle) {
    adding_.run([&] {
      has_yielded = !backend_.emplace("opencl", *this);
      is_added_ = !has_yielded;
    });
    cl_device_type type = 0;
    if (!is_added_ ||
        next->clGetDeviceInfo(handle, CL_DEVICE_TYPE, sizeof type, &type, nullptr) != CL_SUCCESS)
      return nullptr;
    std::unique_lock lock(mutex);
    auto known = std::ranges::find(devices_, handle, &Device::handle);
    if (known == devices_.end()) (known = devices_.emplace(devices_.end()))->handle = handle;
    lock.unlock();
    open(*known);
    return &*known;
  }

  // Again after each reset.
  void open(Device& device) {
    device.opening.run([&] {
      char name[256] = {};
      next->clGetDeviceInfo(device.handle, CL_DEVICE_NAME, sizeof name - 1, name, nullptr);
      int32_t number = OPSCOPE_NEXT_DEVICE;
      if (backend_->open_device(number, name, 0, device.handle)) device.number = number;
    });
  }

  std::vector<Device*> devices() {
    const std::shared_lock lock(mutex);
    std::vector<Device*> all;
    for (Device& device : devices_) all.push_back(&device);
    return all;
  }

  const Backend& backend() const { return *backend_; }

  bool is_permanent() const override { return true; }

  void notify(const opscope_notice& notice) override {
    if (notice.type != OPSCOPE_NOTICE_DEVICE_RESET) return;
    for (Device* device : devices()) {
      if (device->number != notice.device) continue;
      device->number = -1;
      device->opening.reset();
    }
  }

  bool can_rest() const override { return true; }

  void rest(int32_t number, bool resting) override {
    for (Device* device : devices()) {
      if (device->number == number) device->rests = resting;
    }
  }

  void flush(int32_t device) override { report(device, Unfinished::keep); }

  const char* stop(int32_t device) override {
    report(device, Unfinished::lose);
    return nullptr;
  }

  const char* synchronize(int32_t device) override {
    std::vector<cl_command_queue> of_device;
    {
      const std::shared_lock lock(mutex);
      for (const auto& [handle, queue] : queues) {
        if (queue.stream.device->number != device) continue;
        of_device.push_back(handle);
        next->clRetainCommandQueue(handle);
      }
    }
    bool finished = true;
    for (cl_command_queue handle : of_device) {
      finished = next->clFinish(handle) == CL_SUCCESS && finished;
      next->clReleaseCommandQueue(handle);
    }
    return finished ? nullptr : "clFinish failed";
  }

  const char* queue_marker(int32_t device, void* handle, uint64_t marker) override {
    auto* const queue = static_cast<cl_command_queue>(handle);
    const std::optional<Stream> stream = recorded_stream(queue);
    if (!stream || stream->device->number != device)
      return "the stream is no cl_command_queue of this device";
    Command command{.id = marker, .before_ns = now_ns()};
    if (next->clEnqueueMarkerWithWaitList(queue, 0, nullptr, &command.event) != CL_SUCCESS) {
      return "clEnqueueMarkerWithWaitList failed";
    }
    command.after_ns = now_ns();
    track(*stream, command);
    return nullptr;
  }

  std::atomic<bool> has_yielded = false;
  std::atomic<uint64_t> launches = 0;
  std::shared_mutex mutex;
  std::unordered_map<cl_command_queue, Queue> queues;

 private:
  void report(int32_t number, Unfinished unfinished) {
    for (Device* device : devices()) {
      if (device->number == number) device->pending.report(number, unfinished);
    }
  }

  Once adding_;
  std::atomic<bool> is_added_ = false;
  std::list<Device> devices_;
  std::optional<Backend> backend_;
};

// Never destroyed, as the program may call OpenCL from its own static destructors.
Driver& driver() {
  static auto* const only = new Driver;
  return *only;
}

}  // namespace

Device* device_for(cl_device_id handle) noexcept try {
  return driver().device_of(handle);
} catch (const std::exception&) {
  return nullptr;
}

bool has_yielded() noexcept { return driver().has_yielded; }

bool is_in_charge() noexcept { return is_recording() && !has_yielded(); }

void add_queue(cl_command_queue queue, Device& device, QueueRequest request) noexcept try {
  const std::lock_guard lock(driver().mutex);
  driver().queues.insert_or_assign(queue, Queue{{&device, device.streams++}, std::move(request)});
} catch (const std::exception&) {
  opscope_report_loss(device.number, 1);
}

void count_queue_reference(cl_command_queue queue, int change) noexcept {
  const std::lock_guard lock(driver().mutex);
  const auto found = driver().queues.find(queue);
  if (found != driver().queues.end() && (found->second.references += change) == 0)
    driver().queues.erase(found);
}

std::optional<QueueRequest> request_of(cl_command_queue queue) noexcept try {
  const std::shared_lock lock(driver().mutex);
  const auto found = driver().queues.find(queue);
  return found != driver().queues.end() ? std::optional(found->second.request) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Stream> recorded_stream(cl_command_queue queue) noexcept {
  std::shared_lock lock(driver().mutex);
  const auto found = driver().queues.find(queue);
  if (found == driver().queues.end()) return std::nullopt;
  const Stream stream = found->second.stream;
  lock.unlock();
  driver().open(*stream.device);
  return is_recording_device(stream.device->number) && !stream.device->rests ? std::optional(stream)
                                                                             : std::nullopt;
}

uint64_t report_launch() noexcept {
  const uint64_t launch = ++driver().launches;
  driver().backend().report_launch(launch);
  return launch;
}

void track(const Stream& stream, const Command& command) noexcept {
  Device& device = *stream.device;
  device.pending.add(device.number, command);
  // The device may have stopped during the call, and then nobody else would release the event.
  if (!is_recording_device(device.number)) device.pending.report(device.number, Unfinished::lose);
}

void report_finished_commands() noexcept try {
  for (Device* device : driver().devices()) {
    if (is_recording_device(device->number)) device->pending.report(device->number, Unfinished::keep);
  }
} catch (const std::exception&) {
  // The next flush has them.
}

}  // namespace opscope::opencl
