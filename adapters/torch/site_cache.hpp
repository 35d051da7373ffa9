#pragma once

#include <opscope/opscope.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

// A model calls a few hundred pairs of operator and shape over and over. Knowing one again by a fingerprint
// is several times cheaper than spelling it out for the recorder.
namespace opscope::pytorch {

// Two independent hashes, of which 94 bits are kept: too many for a chance match.
class Fingerprint {
 public:
  void add(uint64_t word) {
    high_ = fold(high_ ^ word, 0x9E3779B97F4A7C15);
    low_ = fold(low_ + word, 0xD1B54A32D192ED03);
  }

  void add(std::string_view text) {
    add(text.size());
    uint64_t word = 0;
    if (text.size() < sizeof word) {
      for (const char c : text) word = word << 8 | static_cast<unsigned char>(c);
      return add(word);
    }
    for (size_t at = 0; at + sizeof word < text.size(); at += sizeof word) {
      std::memcpy(&word, text.data() + at, sizeof word);
      add(word);
    }
    std::memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
    add(word);
  }

  // Neither is ever 0.
  uint64_t high() const { return high_ | 1; }
  uint32_t low() const { return static_cast<uint32_t>(low_) | 1; }

 private:
  static uint64_t fold(uint64_t a, uint64_t b) {
    const __uint128_t product = static_cast<__uint128_t>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  uint64_t high_ = 0x243F6A8885A308D3;
  uint64_t low_ = 0x13198A2E03707344;
};

// All threads share it without a lock. Entries are never replaced; what finds no room is not cached.
class SiteCache {
 public:
  // Gives null if the site is not here and cannot be added. `describe` is called for a new entry, and says
  // whether it filled the site.
  template <typename Describe>
  opscope_site* find_or_add(const Fingerprint& print, Describe describe) {
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Entry& entry = entries_[((print.high() >> 32) + probe) % kEntries];
      uint64_t high = entry.high.load(std::memory_order_relaxed);
      if (high == print.high() && entry.low.load(std::memory_order_acquire) == print.low())
        return &entry.site;
      if (high != 0) continue;
      opscope_site site{};
      if (!describe(site) || !entry.high.compare_exchange_strong(high, print.high())) return nullptr;
      entry.site = site;
      entry.low.store(print.low(), std::memory_order_release);
      return &entry.site;
    }
    return nullptr;
  }

 private:
  static constexpr size_t kEntries = 8192;
  static constexpr size_t kProbes = 8;

  struct Entry {
    std::atomic<uint64_t> high;
    std::atomic<uint32_t> low;  // stored last
    opscope_site site;
  };

  Entry entries_[kEntries];
};

}  // namespace opscope::pytorch
