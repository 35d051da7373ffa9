// Records what PyTorch allocates on the host, by wrapping its allocator. That sees every thread, and leaves
// torch.profiler's own view alone.

#include <c10/core/CPUAllocator.h>
#include <opscope/opscope.h>
#include <torch/csrc/api/include/torch/version.h>

#include <atomic>
#include <unordered_map>

#include "fork_safe_mutex.hpp"

namespace opscope::pytorch {
namespace {

// Blocks keep the inner allocator's form, a bare pointer and one deleter, as oneDNN allocates through the raw
// interface.
class RecordingAllocator final : public c10::Allocator {
 public:
  // Never destroyed: tensors are freed until the process is gone.
  static RecordingAllocator& only() {
    static auto* const allocator = new RecordingAllocator;
    return *allocator;
  }

  bool can_wrap() const { return inner_->raw_deleter() != nullptr; }
  void set_recording(bool on) { is_on_ = on; }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 3
  c10::DataPtr allocate(size_t bytes) const override { return only().allocate_and_report(bytes); }
#else
  c10::DataPtr allocate(size_t bytes) override { return allocate_and_report(bytes); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    inner_->copy_data(to, from, bytes);
  }
#endif

 private:
  c10::DataPtr allocate_and_report(size_t bytes) {
    c10::DataPtr block = inner_->allocate(bytes);
    if (block.get() == nullptr || !block.compare_exchange_deleter(inner_->raw_deleter(), release) || !is_on_)
      return block;
    const std::lock_guard<std::mutex> lock(fork_safe_mutex<RecordingAllocator>());
    sizes_[block.get()] = static_cast<int64_t>(bytes);
    report(block.get(), static_cast<int64_t>(bytes));
    return block;
  }

  static void release(void* block) {
    RecordingAllocator& self = only();
    {
      const std::lock_guard<std::mutex> lock(fork_safe_mutex<RecordingAllocator>());
      if (const auto known = self.sizes_.extract(block)) self.report(block, -known.mapped());
    }
    self.inner_->raw_deleter()(block);
  }

  // Under the lock, so that totals and addresses come in their true order.
  void report(void* block, int64_t bytes) {
    total_bytes_ += bytes;
    if (is_on_) opscope_allocation(-1, reinterpret_cast<uintptr_t>(block), bytes, total_bytes_);
  }

  c10::Allocator* inner_ = c10::GetCPUAllocator();
  std::atomic<bool> is_on_ = false;
  std::unordered_map<void*, int64_t> sizes_;
  int64_t total_bytes_ = 0;
};

}  // namespace
}  // namespace opscope::pytorch

// Gives 0 on success.
extern "C" __attribute__((visibility("default"))) int opscope_torch_record_host_memory(int on) try {
  using opscope::pytorch::RecordingAllocator;
  RecordingAllocator& allocator = RecordingAllocator::only();
  if (!allocator.can_wrap()) return 1;
  opscope::pytorch::fork_safe_mutex<RecordingAllocator>();
  allocator.set_recording(on != 0);
  c10::SetCPUAllocator(&allocator, UINT8_MAX);
  return 0;
} catch (const std::exception&) {
  return 1;
}
