#include "recorder/spans.hpp"

namespace opscope::recorder {
namespace {

using format::Span;

// An id is a count, then 16 bits of slot.
constexpr uint32_t kNoSlot = 0xFFFF;
std::atomic<uint64_t> spans_begun{1};

void emit_end(ThreadWriter& writer, const Span& span, uint64_t ticks) {
  format::ByteWriter out(writer.extra());
  write(out, span);
  if (!writer.emit(format::Extra::span_end, ticks))
    writer.recording().pool().count_drop(format::DropCause::pool_full);
}

}  // namespace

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
    open.site_and_flags.store(flags << 24 | label.site, kRelease);
    open.id.store(span.id, kRelease);
  }
  format::ByteWriter out(writer.extra());
  write(out, span);
  write(out, label);
  if (writer.emit(format::Extra::span_begin, ticks) || slot != kNoSlot) return span.id;
  pool.count_drop(format::DropCause::pool_full);
  return 0;
}

void end_span(ThreadWriter& writer, uint64_t id, uint64_t ticks) {
  Recording& recording = writer.recording();
  const uint32_t slot = id & 0xFFFF;
  if (id < recording.first_ids().span) return;
  if (slot >= format::kSpanSlots) return emit_end(writer, {.id = id, .flags = Span::kIdOnly}, ticks);
  format::SpanSlot& open = recording.pool().header().spans[slot];
  Span span = read_slot(open);
  if (span.id != id || !open.id.compare_exchange_strong(id, 0)) return;
  recording.pool().free_span_slot(slot);
  // The thread that ends a marked step is the one that ran it.
  if ((span.flags & Span::kMarked) != 0) span.tid = writer.tid();
  emit_end(writer, span, ticks);
}

void mark_step(ThreadWriter& writer) {
  Recording& recording = writer.recording();
  Recording::Marks& marks = recording.marks();
  const HostGuard guard;
  const std::lock_guard lock(marks.mutex);
  const uint64_t ticks = writer.now();
  constexpr uint32_t kFlags = Span::kStep | Span::kMarked;
  if (marks.index == 0) {
    emit_end(writer,
             {spans_begun++ << 16, kFlags | Span::kWarmup, 0, writer.tid(), 0, recording.start_ticks()},
             ticks);
  } else {
    end_span(writer, marks.open_span, ticks);
  }
  marks.open_span = begin_span(writer, {}, kFlags, ++marks.index, ticks);
}

}  // namespace opscope::recorder
