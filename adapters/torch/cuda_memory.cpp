// Records what PyTorch's caching allocator hands out on GPUs.

#include <c10/cuda/CUDACachingAllocator.h>
#include <opscope/opscope.h>

#include <atomic>
#include <unordered_map>

namespace {

// The allocator calls back under a lock for each device.
struct DeviceBlocks {
  std::unordered_map<uint64_t, int64_t> sizes;
  int64_t total_bytes = 0;
};

std::atomic<bool> is_on = false;

template <typename Entry>
void on_entry(const Entry& entry) {
  static auto* const devices = new DeviceBlocks[OPSCOPE_DEVICE_LIMIT];
  if (entry.device_ < 0) return;
  DeviceBlocks& blocks = devices[static_cast<uint8_t>(entry.device_)];
  int64_t bytes = 0;
  if (entry.action_ == Entry::ALLOC) bytes = blocks.sizes[entry.addr_] = static_cast<int64_t>(entry.size_);
  if (entry.action_ == Entry::FREE_REQUESTED) {
    if (const auto known = blocks.sizes.extract(entry.addr_)) bytes = -known.mapped();
  }
  blocks.total_bytes += bytes;
  if (bytes != 0 && is_on) opscope_allocation(entry.device_, entry.addr_, bytes, blocks.total_bytes);
}

}  // namespace

// Call it once CUDA has been initialised. Gives 0 on success.
extern "C" __attribute__((visibility("default"))) int opscope_torch_record_cuda_memory(int on) try {
  static bool is_attached = false;
  is_on = on != 0;
  if (!is_attached)
    c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const auto& entry) { on_entry(entry); });
  is_attached = true;
  return 0;
} catch (const std::exception&) {
  return 1;
}
