#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace opscope::recorder {

// Which of a fixed number of slots are free. It takes no lock, and gives the lowest, so that the slots in use
// stay few and warm.
class FreeSet {
 public:
  explicit FreeSet(size_t slots) : words_((slots + 63) / 64) {}

  void add(uint32_t slot) { words_[slot / 64].fetch_or(uint64_t{1} << slot % 64); }
  void add(uint32_t first, uint32_t end) {
    for (uint32_t slot = first; slot < end; ++slot) add(slot);
  }

  // It need not look past the first `slots`.
  std::optional<uint32_t> take(size_t slots = UINT32_MAX) {
    for (size_t at = 0; at < words_.size() && 64 * at < slots; ++at) {
      for (uint64_t word = words_[at].load(std::memory_order_relaxed); word != 0;) {
        if (words_[at].compare_exchange_weak(word, word & (word - 1))) {
          return static_cast<uint32_t>(at * 64) + static_cast<uint32_t>(std::countr_zero(word));
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace opscope::recorder
