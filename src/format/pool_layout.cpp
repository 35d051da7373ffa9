#include "format/pool_layout.hpp"

#include <algorithm>
#include <span>

namespace opscope::format {

namespace {

std::string read_text(std::span<const std::atomic<uint64_t>> words) {
  std::string text;
  for (const uint64_t word : words) text += bytes_of(word);
  return text.substr(0, text.find('\0'));
}

// A process that died while it changed the slot leaves the version odd, and the fields still tell the most.
GroupState read_group(const GroupSlot& slot) {
  GroupState group;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const uint32_t version = slot.version;
    const int32_t size = std::max(slot.size.load(), -INT32_MAX);
    group = {read_text(slot.group), read_text(slot.name), std::abs(size), size < 0, slot.entered, slot.left,
             slot.entered_ticks};
    if (version % 2 == 0 && slot.version == version) break;
  }
  return group;
}

}  // namespace

Span read_slot(const SpanSlot& slot) {
  const uint64_t id = slot.id;
  const uint32_t both = slot.site_and_flags;
  const uint32_t flags = both >> 24;
  const Span span{id,
                  (flags & SpanSlot::kLight) != 0 ? (flags ^ SpanSlot::kLight) | Span::kLight : flags,
                  both & 0xFFFFFF,
                  slot.tid,
                  slot.index,
                  slot.begin_ticks};
  return slot.id == id ? span : Span{};
}

StateRecord read_state(const PoolHeader& pool) {
  StateRecord state;
  std::copy_n(pool.dropped, kDropCauses, state.dropped.begin());
  state.shortened = pool.shortened;
  const int64_t rank = pool.rank;
  state.rank_source = static_cast<RankSource>(rank >> 32);
  state.rank = static_cast<int32_t>(rank);
  state.complete_ticks = pool.complete_ticks;
  const size_t used = std::min<size_t>(pool.spans_used, kSpanSlots);
  for (size_t slot = 0; slot < used; ++slot) {
    if (const Span span = read_slot(pool.spans[slot]); span.id != 0) state.open_spans.push_back(span);
  }
  for (const GroupSlot& slot : pool.groups) {
    if (slot.version > 1) state.groups.push_back(read_group(slot));
  }
  return state;
}

bool read_snapshot(const StackSlot& slot, RunRecord& run) {
  const uint32_t version = slot.version;
  const uint64_t identity = slot.identity;
  if (identity == 0 || version % 2 == 1) return false;
  run = {.writer = static_cast<uint32_t>(identity >> 32),
         .sequence = static_cast<uint32_t>(identity),
         .flags = RunRecord::kSnapshot,
         .tid = slot.tid,
         .ticks = slot.ticks,
         .depth = slot.depth};
  for (size_t at = 0; at < std::min<size_t>(run.depth, StackSlot::kScopes); ++at) {
    run.open.push_back({static_cast<SiteId>(slot.scopes[at][0]), slot.scopes[at][1]});
  }
  return slot.version == version;
}

}  // namespace opscope::format
