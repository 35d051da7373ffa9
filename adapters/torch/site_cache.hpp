#pragma once

#include <opscope/opscope.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

// A model calls a few hundred pairs of operator and shape over and over. Knowing one again by a fingerprint
// is several times cheaper than spelling it out for the recorder.
namespace opscope::pytorch {

class Fingerprint {
 public:
  void add(uint64_t word) {
    const __uint128_t product = static_cast<__uint128_t>(hash_ ^ word) * 0x9E3779B97F4A7C15;
    hash_ = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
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

  // The first four take no branch, which the processor could not foresee. The last of fewer is repeated.
  void add_sizes(const int64_t* sizes, size_t count, uint64_t tag) {
    static constexpr int64_t kNoSize = 0;
    static constexpr uint8_t kPlaces[][4] = {{}, {}, {0, 1, 1, 1}, {0, 1, 2, 2}, {0, 1, 2, 3}};
    const int64_t* const from = count > 0 ? sizes : &kNoSize;
    const uint8_t* const places = kPlaces[std::min<size_t>(count, 4)];
    const auto size = [&](size_t at) { return static_cast<uint64_t>(from[places[at]]); };
    add((count << 16 | tag) + size(0) * 0xD1B54A32D192ED03 + size(1) * 0x8CB92BA72F3D8DD7 +
        size(2) * 0xAEF17502108EF2D9 + size(3) * 0xF1357AEA2E62A9C5);
    for (size_t at = 4; at < count; ++at) add(static_cast<uint64_t>(sizes[at]));
  }

  // Never 0.
  uint64_t value() const { return hash_ | uint64_t{1} << 63; }

 private:
  uint64_t hash_ = 0x243F6A8885A308D3;
};

// The sites of operators. All threads share it without a lock.
//
// A step's own code empties the processor's caches, so a lookup costs what it has to fetch. The sites in use
// are therefore kept on two pages too.
class SiteCache {
 public:
  // Its state is 0 if the site is not among those in use.
  opscope_site find_recent(Fingerprint print) const {
    uint64_t found = 0;
    for (const std::atomic<uint64_t>& way : recent_[print.value() % kBuckets]) {
      const uint64_t entry = way.load(std::memory_order_relaxed);
      found |= entry & -static_cast<uint64_t>((entry ^ print.value()) <= kNumberMask);
    }
    return {found != 0 ? OPSCOPE_KIND_OP << 24 | static_cast<uint32_t>(found & kNumberMask) : 0};
  }

  void note_recent(Fingerprint print, opscope_site site) {
    std::atomic<uint64_t>* const ways = recent_[print.value() % kBuckets];
    for (size_t way = kWays - 1; way > 0; --way)
      ways[way].store(ways[way - 1].load(std::memory_order_relaxed), std::memory_order_relaxed);
    ways[0].store((print.value() & ~kNumberMask) | (site.state & kNumberMask), std::memory_order_relaxed);
  }

  // Its state is 0 if the site is not here and cannot be added. `describe` is called for a new entry, and
  // says whether it filled the site. Entries are never replaced.
  template <typename Describe>
  opscope_site find_or_add(Fingerprint print, Describe describe) {
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Entry& entry = entries_[(print.value() + probe) % kEntries];
      uint64_t known = entry.print.load(std::memory_order_relaxed);
      if (known == print.value()) return {entry.state.load(std::memory_order_acquire)};
      if (known != 0) continue;
      opscope_site site{};
      if (describe(site) && entry.print.compare_exchange_strong(known, print.value()))
        entry.state.store(site.state, std::memory_order_release);
      return site;
    }
    return {};
  }

 private:
  static constexpr size_t kBuckets = 256, kWays = 4;
  static constexpr uint64_t kNumberMask = (1 << 24) - 1;  // of a site's state; the rest is its kind
  static constexpr size_t kEntries = 8192, kProbes = 8;

  struct Entry {
    std::atomic<uint64_t> print;
    std::atomic<uint32_t> state;  // stored last
  };

  // Each is the top of a fingerprint, and a site's number.
  alignas(4096) std::atomic<uint64_t> recent_[kBuckets][kWays];
  Entry entries_[kEntries];
};

}  // namespace opscope::pytorch
