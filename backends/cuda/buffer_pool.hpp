#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace opscope::cuda {

// The buffers that CUPTI fills. It asks for one inside a launch, so taking one never waits, and the lowest
// free one goes first, so that only those in use cost memory.
class BufferPool {
 public:
  static constexpr size_t kBufferBytes = 512 << 10;
  static constexpr size_t kBuffers = 256;

  // It lasts as long as the process: CUPTI may hold a buffer until then.
  BufferPool()
      : memory_(mmap(nullptr, kBuffers * kBufferBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}

  // Null if there is none. CUPTI then drops records, and counts them.
  uint8_t* take() {
    for (size_t word = 0; word < lent_.size() && memory_ != MAP_FAILED; ++word) {
      for (uint64_t lent = lent_[word]; lent != UINT64_MAX;) {
        const auto bit = static_cast<size_t>(std::countr_one(lent));
        if (lent_[word].compare_exchange_weak(lent, lent | uint64_t{1} << bit))
          return static_cast<uint8_t*>(memory_) + (word * 64 + bit) * kBufferBytes;
      }
    }
    return nullptr;
  }

  // Another profiler's buffer may come to us too.
  bool owns(const uint8_t* buffer) const { return memory_ != MAP_FAILED && place(buffer) < kBuffers; }
  void give_back(const uint8_t* buffer) { lent_[place(buffer) / 64] &= ~(uint64_t{1} << place(buffer) % 64); }
  bool has_lent_any() const {
    return std::ranges::any_of(lent_, [](const auto& word) { return word != 0; });
  }

 private:
  size_t place(const uint8_t* buffer) const {
    return (reinterpret_cast<uintptr_t>(buffer) - reinterpret_cast<uintptr_t>(memory_)) / kBufferBytes;
  }

  void* memory_;
  std::array<std::atomic<uint64_t>, kBuffers / 64> lent_{};
};

}  // namespace opscope::cuda
