#include "buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <memory>

namespace opscope::cuda {

BufferPool::BufferPool()
    : memory_(mmap(nullptr, kBuffers * kMostBytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}

size_t BufferPool::place(const uint8_t* buffer) const {
  if (memory_ == MAP_FAILED) return kBuffers;
  return (reinterpret_cast<uintptr_t>(buffer) - reinterpret_cast<uintptr_t>(memory_)) / kMostBytes;
}

uint8_t* BufferPool::take(size_t bytes) {
  for (size_t word = 0; word < lent_.size() && memory_ != MAP_FAILED; ++word) {
    for (uint64_t lent = lent_[word]; lent != UINT64_MAX;) {
      const auto bit = static_cast<size_t>(std::countr_one(lent));
      if (!lent_[word].compare_exchange_weak(lent, lent | uint64_t{1} << bit)) continue;
      taken_bytes_ += sizes_[word * 64 + bit] = bytes;
      return static_cast<uint8_t*>(memory_) + (word * 64 + bit) * kMostBytes;
    }
  }
  return nullptr;
}

uint8_t* BufferPool::take_spare() try {
  auto spare = std::make_unique<uint8_t[]>(kLeastBytes);
  const std::lock_guard lock(spares_mutex_);
  spares_.insert(spare.get());
  taken_bytes_ += kLeastBytes;
  return spare.release();
} catch (const std::bad_alloc&) {
  return nullptr;
}

bool BufferPool::owns(uint8_t* buffer) {
  if (place(buffer) < kBuffers) return true;
  const std::lock_guard lock(spares_mutex_);
  return spares_.contains(buffer);
}

void BufferPool::give_back(uint8_t* buffer) {
  size_t bytes = kLeastBytes;
  if (const size_t at = place(buffer); at < kBuffers) {
    bytes = sizes_[at];
    lent_[at / 64] &= ~(uint64_t{1} << at % 64);
  } else {
    const std::lock_guard lock(spares_mutex_);
    spares_.erase(buffer);
    delete[] buffer;
  }
  // It may have been written off.
  size_t returned = returned_bytes_;
  while (!returned_bytes_.compare_exchange_weak(returned, std::min(returned + bytes, taken_bytes_.load()))) {
  }
}

}  // namespace opscope::cuda
