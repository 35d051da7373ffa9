#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "format/records.hpp"

// The pool: the shared mapping in which threads write events before they are packed. After a kill it holds
// all that had not reached the trace file. It starts as zeros.
namespace opscope::format {

inline constexpr uint64_t kPoolMagic = 0x314C4F4F5053504F;  // "OPSPOOL1"
inline constexpr size_t kChunkBytes = 16 << 10;
inline constexpr size_t kMostRestatedScopes = 128;
inline constexpr size_t kSiteRingBytes = 128 << 10;
inline constexpr size_t kSpanSlots = 4096;
inline constexpr size_t kStackSlots = 128;
inline constexpr size_t kGroupSlots = 24;
inline constexpr size_t kMostExtraBytes = 12 << 10;

// An event is one word: two bits of tag, 22 of site, and 40 of ticks since the thread's previous event.
// An extra has its type and length in place of the site, and its bytes follow, padded to a word.
namespace word {

inline constexpr uint64_t kEnd = 0;
inline constexpr uint64_t kBegin = 1;
inline constexpr uint64_t kExtra = 2;
inline constexpr uint64_t kTickLimit = uint64_t{1} << 40;

constexpr uint64_t end(uint64_t ticks) { return ticks << 24; }
constexpr uint64_t begin(SiteId site, uint64_t ticks) { return ticks << 24 | uint64_t{site} << 2 | kBegin; }
constexpr uint64_t extra(Extra type, size_t bytes, uint64_t ticks) {
  return ticks << 24 | uint64_t{bytes} << 10 | static_cast<uint64_t>(type) << 2 | kExtra;
}

constexpr uint64_t tag(uint64_t value) { return value & 3; }
constexpr uint64_t ticks(uint64_t value) { return value >> 24; }
constexpr SiteId site(uint64_t value) { return value >> 2 & 0x3FFFFF; }
constexpr Extra extra_type(uint64_t value) { return static_cast<Extra>(value >> 2 & 0xFF); }
constexpr size_t extra_bytes(uint64_t value) { return value >> 10 & 0x3FFF; }
constexpr size_t words_for(size_t bytes) { return (bytes + 7) / 8; }

}  // namespace word

constexpr uint64_t make_identity(uint32_t writer, uint32_t sequence) {
  return uint64_t{writer} << 32 | sequence;
}

// One thread owns it until it is sealed. The owner stores `identity` after the rest of the header, and
// `length` after each event's words. The packer clears `identity` once all of it is in the trace file.
struct Chunk {
  static constexpr size_t kWords = (kChunkBytes - 128) / 8;

  std::atomic<uint64_t> identity;  // 0 while free
  std::atomic<uint32_t> length;    // in words
  std::atomic<uint32_t> flags;     // as RunRecord's
  int64_t tid;
  uint64_t ticks;
  uint32_t depth;
  uint32_t restated;  // the words begin with this many open scopes: a site, then its begin
  uint32_t packed;    // how many of its events the packer has written
  char reserved[20];
  char thread_name[64];
  uint64_t words[kWords];
};
static_assert(sizeof(Chunk) == kChunkBytes);

// An open span. `id` is stored last and cleared first.
struct SpanSlot {
  static constexpr uint32_t kLight = Span::kIdOnly;  // stands for Span::kLight, which would not fit

  std::atomic<uint64_t> id;
  std::atomic<uint64_t> begin_ticks;
  std::atomic<int64_t> index;
  std::atomic<int32_t> tid;
  std::atomic<uint32_t> site_and_flags;  // the flags are the top 8 bits
};

// The open scopes of a thread that has no chunk. `version` is odd while the thread changes them.
struct StackSlot {
  static constexpr size_t kScopes = 62;

  std::atomic<uint64_t> identity;  // 0 while free
  std::atomic<uint64_t> ticks;
  std::atomic<uint32_t> version;
  std::atomic<uint32_t> depth;
  std::atomic<int32_t> tid;
  std::atomic<uint32_t> abandoned;  // the thread has ended; the packer frees the slot
  std::atomic<uint64_t> scopes[kScopes][2];
};
static_assert(sizeof(StackSlot) == 1024);

// A GroupState. `version` is 0 while it is free, and odd while a thread changes anything but `left`.
struct GroupSlot {
  static constexpr size_t kGroupWords = 6;
  static constexpr size_t kNameWords = 3;

  std::atomic<uint32_t> version;
  std::atomic<int32_t> size;  // negative for a collective on a device
  std::atomic<int64_t> entered, left;
  std::atomic<uint64_t> entered_ticks;
  std::atomic<uint64_t> group[kGroupWords], name[kNameWords];  // text, padded with zeros
};

// A place in the endless row of site definitions. Unaligned, Clang would load it through libatomic.
struct alignas(8) SitePosition {
  uint32_t offset;
  SiteId next_site;
};

// Chunks follow it, up to the end of the file.
struct alignas(4096) PoolHeader {
  std::atomic<uint64_t> magic;  // stored last
  uint64_t recording_id;
  int64_t pid;
  std::atomic<uint64_t> file_bytes;  // of the trace file, that are whole blocks
  std::atomic<uint64_t> complete_ticks;
  std::atomic<uint32_t> stopped;     // the recording ended in order, but its last blocks could not be written
  std::atomic<uint32_t> spans_used;  // no slot from here on has been used
  std::atomic<int64_t> rank;         // the RankSource is the upper half
  std::atomic<SitePosition> sites_stored;  // those before it are in the trace file
  std::atomic<SitePosition> sites_end;
  alignas(64) std::atomic<uint64_t> dropped[kDropCauses];
  std::atomic<uint64_t> shortened;
  GroupSlot groups[kGroupSlots];
  // In flight mode: the cap on the directory or UINT64_MAX, and what the next events block's header will
  // count.
  std::atomic<uint64_t> flight_bytes, ring_events;
  std::atomic<uint32_t> ring_serial;
  char trace_directory[1024];    // by which a pool that lies elsewhere is traced back; empty if too long
  std::atomic<uint32_t> chunks;  // that the file has room for, so that a cut shows

  alignas(4096) char site_ring[kSiteRingBytes];
  SpanSlot spans[kSpanSlots];
  StackSlot stacks[kStackSlots];
};
static_assert(sizeof(PoolHeader) == 388 << 10);
static_assert(std::atomic<SitePosition>::is_always_lock_free);

constexpr size_t chunk_offset(size_t chunk) { return sizeof(PoolHeader) + chunk * kChunkBytes; }

// These may run beside the pool's writers.
Span read_slot(const SpanSlot& slot);
StateRecord read_state(const PoolHeader& pool);
// False if the slot is free, or is being changed.
bool read_snapshot(const StackSlot& slot, RunRecord& run);

}  // namespace opscope::format
