#include "gpus.hpp"

#include <utility>

namespace opscope::cuda {
namespace {

class OwnCalls {
 public:
  explicit OwnCalls(uint64_t marker = 0) : before_(std::exchange(own_call(), {true, marker})) {}
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;
  ~OwnCalls() { own_call() = before_; }

 private:
  OwnCall before_;
};

}  // namespace

OwnCall& own_call() {
  static constinit thread_local OwnCall call;
  return call;
}

const char* Gpus::fault(CUresult result) const {
  const char* text = nullptr;
  if (result == CUDA_SUCCESS) return nullptr;
  return driver_.cuGetErrorString(result, &text) == CUDA_SUCCESS && text != nullptr ? text
                                                                                    : "the driver failed";
}

bool Gpus::open_all(opscope_backend_id backend) {
  const OwnCalls own;
  int count = 0;
  if (driver_.cuDeviceGetCount(&count) != CUDA_SUCCESS) return false;
  count_ = std::min<int>(count, OPSCOPE_DEVICE_LIMIT);
  for (int32_t ordinal = 0; ordinal < count_; ++ordinal) {
    CUdevice handle = 0;
    char name[256] = {};
    if (driver_.cuDeviceGet(&handle, ordinal) == CUDA_SUCCESS)
      driver_.cuDeviceGetName(name, sizeof name - 1, handle);
    // It has CUDA's number, unless another back end's device has taken that.
    opscope_device device{sizeof device, backend, ordinal, name, 0, nullptr};
    int32_t number = -1;
    if (opscope_open_device(&device, &number) == OPSCOPE_ERROR_ALREADY_EXISTS) {
      device.number = OPSCOPE_NEXT_DEVICE;
      opscope_open_device(&device, &number);
    }
    numbers_[static_cast<size_t>(ordinal)] = number + 1;
  }
  return true;
}

void Gpus::forget(int32_t number) {
  for (std::atomic<int32_t>& known : numbers_) {
    if (known == number + 1) known = 0;
  }
}

void Gpus::add_context(CUcontext context, uint32_t ordinal) {
  const std::lock_guard lock(mutex_);
  contexts_[context] = ordinal;
}

void Gpus::remove_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  contexts_.erase(context);
  marker_bytes_.erase(context);
}

void Gpus::forget_contexts_and_captures() {
  std::unique_lock lock(mutex_);
  contexts_.clear();
  marker_bytes_.clear();
  const std::set<CUstream> streams = capturing_;
  lock.unlock();
  for (CUstream stream : streams) end_capture(stream);
}

void Gpus::begin_capture(CUstream stream) {
  std::unique_lock lock(mutex_);
  const bool is_new = capturing_.insert(stream).second;
  is_capturing_ = true;
  lock.unlock();
  if (is_new) opscope_capture_begin();
}

void Gpus::end_capture(CUstream stream) {
  std::unique_lock lock(mutex_);
  const bool was_open = capturing_.erase(stream) > 0;
  is_capturing_ = !capturing_.empty();
  lock.unlock();
  if (was_open) opscope_capture_end();
}

template <typename Work>
CUresult Gpus::in_context(CUcontext context, Work work) {
  if (const CUresult pushed = driver_.cuCtxPushCurrent_v2(context); pushed != CUDA_SUCCESS) return pushed;
  const CUresult result = work();
  driver_.cuCtxPopCurrent_v2(&context);
  return result;
}

const char* Gpus::synchronize(int32_t number) {
  if (is_capturing_) return "a stream is being captured, and waiting would spoil that";
  const OwnCalls own;
  CUresult result = CUDA_SUCCESS;
  for (int32_t ordinal = 0; ordinal < count_; ++ordinal) {
    CUdevice device = 0;
    if (number_of(static_cast<uint32_t>(ordinal)) != number ||
        driver_.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS)
      continue;
    // The primary context may be older than our subscription. One that is not active must not be made.
    unsigned flags = 0;
    int is_active = 0;
    CUcontext primary = nullptr;
    driver_.cuDevicePrimaryCtxGetState(device, &flags, &is_active);
    std::set<CUcontext> contexts;
    if (is_active != 0 && driver_.cuDevicePrimaryCtxRetain(&primary, device) == CUDA_SUCCESS)
      contexts.insert(primary);
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [context, its_ordinal] : contexts_) {
        if (its_ordinal == static_cast<uint32_t>(ordinal)) contexts.insert(context);
      }
    }
    for (CUcontext context : contexts) {
      const CUresult waited = in_context(context, driver_.cuCtxSynchronize);
      if (result == CUDA_SUCCESS) result = waited;
    }
    if (primary != nullptr) driver_.cuDevicePrimaryCtxRelease_v2(device);
  }
  return fault(result);
}

const char* Gpus::queue_marker(CUstream stream, uint64_t marker) {
  const OwnCalls own(marker);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (const char* const why = is_capturing_ ? fault(driver_.cuStreamIsCapturing(stream, &status)) : nullptr)
    return why;
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return "the stream is being captured";
  CUcontext context = nullptr;
  if (const char* const why = fault(driver_.cuStreamGetCtx(stream, &context))) return why;
  std::unique_lock lock(mutex_);
  CUdeviceptr byte = marker_bytes_[context];
  lock.unlock();
  if (byte == 0 && is_capturing_)
    return "another stream is being captured, and the first marker would spoil that";
  return fault(in_context(context, [&] {
    if (byte == 0) {
      if (const CUresult made = driver_.cuMemAlloc_v2(&byte, 1); made != CUDA_SUCCESS) return made;
      const std::lock_guard again(mutex_);
      marker_bytes_[context] = byte;
    }
    return driver_.cuMemsetD8Async(byte, 0, 1, stream);
  }));
}

void Gpus::note_marker(uint32_t correlation, uint64_t marker) {
  constexpr size_t kMostMarkers = 1 << 16;
  const std::lock_guard lock(mutex_);
  // Those whose records were dropped would stay for ever.
  if (markers_.size() >= kMostMarkers) markers_.erase(markers_.begin());
  markers_[correlation] = marker;
  has_markers_ = true;
}

uint64_t Gpus::take_marker(uint32_t correlation) {
  if (!has_markers_) return 0;
  const std::lock_guard lock(mutex_);
  const auto taken = markers_.extract(correlation);
  return taken ? taken.mapped() : 0;
}

}  // namespace opscope::cuda
