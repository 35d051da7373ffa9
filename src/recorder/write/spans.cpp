#include "recorder/write/spans.hpp"

namespace opscope::recorder {
namespace {

using format::Span;

// An id is a count, then 16 bits of slot.
constexpr uint32_t kNoSlot = 0xFFFF;
std::atomic<uint64_t> spans_begun{1};

}  // namespace

void emit_span_end(ThreadWriter& writer, const Span& span, uint64_t ticks) {
  format::ByteWriter out(writer.extra());
  write(out, span);
  if (!writer.emit(format::Extra::span_end, ticks))
    writer.recording().pool().count_drop(format::DropCause::pool_full);
}

uint64_t new_span_id() { return spans_begun++ << 16; }

uint64_t next_span_id() { return spans_begun << 16; }

uint64_t begin_span(ThreadWriter& writer, const format::Label& label, uint32_t flags, int64_t index,
                    uint64_t ticks) {
  Pool& pool = writer.recording().pool();
  const uint32_t slot = pool.take_span_slot().value_or(kNoSlot);
  const Span span{spans_begun++ << 16 | slot, flags, label.site, writer.tid(), index, ticks};
  if (slot != kNoSlot) {
    format::SpanSlot& open = pool.header().spans[slot];
    constexpr auto kRelease = std::memory_order_release;
    open.begin_ticks.store(ticks, kRelease);
    open.index.store(index, kRelease);
    open.tid.store(writer.tid(), kRelease);
    open.site_and_flags.store(
        (flags | ((flags & Span::kLight) != 0 ? format::SpanSlot::kLight : 0)) << 24 | label.site, kRelease);
    open.id.store(span.id, kRelease);
  }
  format::ByteWriter out(writer.extra());
  write(out, span);
  write(out, label);
  if (writer.emit(format::Extra::span_begin, ticks) || slot != kNoSlot) return span.id;
  pool.count_drop(format::DropCause::pool_full);
  return 0;
}

std::optional<Span> take_span(ThreadWriter& writer, uint64_t id) {
  Recording& recording = writer.recording();
  const uint32_t slot = id & 0xFFFF;
  if (id < recording.first_ids().span) return std::nullopt;
  if (slot >= format::kSpanSlots) return Span{.id = id, .flags = Span::kIdOnly};
  format::SpanSlot& open = recording.pool().header().spans[slot];
  Span span = read_slot(open);
  if (span.id != id || recording.pool().backing().is_moving()) {
    recording.pool().await_move();
    span = read_slot(open);
  }
  if (span.id != id) return std::nullopt;
  if (uint64_t expected = id; !open.id.compare_exchange_strong(expected, 0)) {
    // The pool may have begun to move just now.
    recording.pool().await_move();
    if (!open.id.compare_exchange_strong(id, 0)) return std::nullopt;
  }
  recording.pool().free_span_slot(slot);
  return span;
}

}  // namespace opscope::recorder
