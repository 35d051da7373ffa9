#pragma once

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cstdint>

namespace opscope::cuda {

// The buffers that CUPTI fills. It asks for one inside a launch, so taking one never waits, and the lowest
// free one goes first, so that only those in use cost memory.
class BufferPool {
 public:
  static constexpr size_t kBufferBytes = 512 << 10;
  static constexpr size_t kBuffers = 64;

  // It lasts as long as the process: CUPTI may hold a buffer until then.
  BufferPool()
      : memory_(mmap(nullptr, kBuffers * kBufferBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}

  // Null if there is none. CUPTI then drops records, and counts them.
  uint8_t* take() {
    for (uint64_t lent = lent_; lent != UINT64_MAX && memory_ != MAP_FAILED;) {
      const auto at = static_cast<size_t>(std::countr_one(lent));
      if (lent_.compare_exchange_weak(lent, lent | uint64_t{1} << at))
        return static_cast<uint8_t*>(memory_) + at * kBufferBytes;
    }
    return nullptr;
  }

  // Another profiler's buffer may come to us too.
  bool owns(const uint8_t* buffer) const { return memory_ != MAP_FAILED && place(buffer) < kBuffers; }
  void give_back(const uint8_t* buffer) { lent_ &= ~(uint64_t{1} << place(buffer)); }
  bool has_lent_any() const { return lent_ != 0; }

 private:
  size_t place(const uint8_t* buffer) const {
    return (reinterpret_cast<uintptr_t>(buffer) - reinterpret_cast<uintptr_t>(memory_)) / kBufferBytes;
  }

  void* memory_;
  std::atomic<uint64_t> lent_ = 0;
};

}  // namespace opscope::cuda
