#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>

namespace opscope::cuda {

// The buffers that CUPTI fills. It asks for one inside a launch, so taking one never waits, and the lowest
// free one goes first, so that only those in use cost memory.
class BufferPool {
 public:
  static constexpr size_t kLeastBytes = 16 << 10;
  static constexpr size_t kMostBytes = 512 << 10;

  // It lasts as long as the process: CUPTI may hold a buffer until then.
  BufferPool();

  // Null if there is none.
  uint8_t* take(size_t bytes);
  // One of kLeastBytes from the heap, for a CUPTI that must not be refused.
  uint8_t* take_spare();
  // Another profiler's buffer may come to us too.
  bool owns(uint8_t* buffer);
  void give_back(uint8_t* buffer);

  // Those that are out now may go to another profiler, and are no longer waited for.
  void write_off() { returned_bytes_ = taken_bytes_.load(); }
  // Since the process began.
  size_t taken_bytes() const { return taken_bytes_; }
  size_t returned_bytes() const { return returned_bytes_; }
  size_t lent_bytes() const {
    const size_t returned = returned_bytes_;
    return taken_bytes_ - returned;
  }

 private:
  static constexpr size_t kBuffers = 256;

  size_t place(const uint8_t* buffer) const;

  void* memory_;
  std::array<std::atomic<uint64_t>, kBuffers / 64> lent_{};
  std::array<std::atomic<size_t>, kBuffers> sizes_{};
  std::atomic<size_t> taken_bytes_ = 0, returned_bytes_ = 0;
  std::mutex spares_mutex_;
  std::set<uint8_t*> spares_;
};

}  // namespace opscope::cuda
