#include "recorder/write/site_table.hpp"

#include <xxhash.h>

#include <cstdlib>

#include "recorder/store/pool.hpp"

namespace opscope::recorder {
namespace {

using format::SiteId;
using format::SitePosition;

constexpr size_t kTextBytes = 4 << 20;
constexpr size_t kMostSites = 1 << 16;
constexpr size_t kSlots = 2 * kMostSites;
constexpr uint64_t kFieldMask = (1 << 22) - 1;

bool has_room(SitePosition end, size_t bytes, SiteTable::Priority priority) {
  const size_t quarters = priority == SiteTable::Priority::name ? 4 : 3;
  return end.next_site < kMostSites / 4 * quarters &&
         end.offset + bytes + format::kMostNumberBytes <= kTextBytes / 4 * quarters;
}

}  // namespace

// Both cost memory only where they are written, and last as long as the process.
SiteTable::SiteTable()
    : index_(static_cast<std::atomic<uint64_t>*>(std::calloc(kSlots, sizeof(uint64_t)))),
      text_(static_cast<char*>(std::malloc(kTextBytes))) {
  if (index_ == nullptr || text_ == nullptr) throw std::bad_alloc();
}

SiteId SiteTable::find(std::string_view definition, uint64_t hash, size_t& slot) const {
  for (slot = hash % kSlots;; slot = (slot + 1) % kSlots) {
    const uint64_t entry = index_[slot].load(std::memory_order_acquire);
    if (entry == 0) return 0;
    if (entry >> 44 != hash >> 44) continue;
    const size_t offset = entry & kFieldMask;
    if (format::ByteReader({text_ + offset, kTextBytes - offset}).text() == definition)
      return entry >> 22 & kFieldMask;
  }
}

SiteId SiteTable::intern(std::string_view definition, Priority priority) {
  const uint64_t hash = XXH3_64bits(definition.data(), definition.size());
  size_t slot = 0;
  if (const SiteId site = find(definition, hash, slot)) return site;
  return has_room(end_, definition.size(), priority) ? add(definition, hash, priority) : 0;
}

SiteId SiteTable::known(std::string_view definition) const {
  size_t slot = 0;
  return find(definition, XXH3_64bits(definition.data(), definition.size()), slot);
}

std::string_view SiteTable::stored(std::string_view definition) const {
  size_t slot = 0;
  find(definition, XXH3_64bits(definition.data(), definition.size()), slot);
  const size_t offset = index_[slot].load(std::memory_order_acquire) & kFieldMask;
  return format::ByteReader({text_ + offset, kTextBytes - offset}).text();
}

SiteId SiteTable::add(std::string_view definition, uint64_t hash, Priority priority) {
  const HostGuard guard;
  const std::lock_guard lock(mutex_);
  size_t slot = 0;
  if (const SiteId site = find(definition, hash, slot)) return site;
  const SitePosition at = end_;
  if (!has_room(at, definition.size(), priority)) return 0;
  const char* const past = std::copy(definition.begin(), definition.end(),
                                     format::put_number(text_ + at.offset, definition.size()));
  const SitePosition end{static_cast<uint32_t>(past - text_), at.next_site + 1};
  if (pool_ != nullptr) {
    format::PoolHeader& header = pool_->header();
    const uint32_t stored = header.sites_stored.load().offset;
    if (end.offset - stored > format::kSiteRingBytes) return 0;
    for (uint32_t offset = at.offset; offset < end.offset; ++offset) {
      header.site_ring[offset % format::kSiteRingBytes] = text_[offset];
    }
    header.sites_end = end;
    constexpr size_t kHalf = format::kSiteRingBytes / 2;
    if (at.offset - stored < kHalf && end.offset - stored >= kHalf) pool_->wake_packer();
  }
  end_ = end;
  index_[slot].store(hash >> 44 << 44 | uint64_t{at.next_site} << 22 | at.offset, std::memory_order_release);
  return at.next_site;
}

SitePosition SiteTable::attach(Pool* pool) {
  const std::lock_guard lock(mutex_);
  pool_ = pool;
  if (pool != nullptr) pool->header().sites_stored = pool->header().sites_end = end_.load();
  return end_;
}

}  // namespace opscope::recorder
