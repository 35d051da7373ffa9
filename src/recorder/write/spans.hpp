#pragma once

#include "recorder/write/thread_writer.hpp"

// Asynchronous scopes and steps, which belong to no thread's stack. While one is open it has a slot in the
// pool, so that each block can restate it, and its end repeats its begin.
namespace opscope::recorder {

// Above the id of every span so far.
uint64_t next_span_id();

// `flags` are Span's. Gives the span's id, or 0 if it was dropped.
uint64_t begin_span(ThreadWriter& writer, const format::Label& label, uint32_t flags, int64_t index,
                    uint64_t ticks);
// Closes the span, and gives what its end is to say. Nothing if it is not open in this recording.
std::optional<format::Span> take_span(ThreadWriter& writer, uint64_t id);
void emit_span_end(ThreadWriter& writer, const format::Span& span, uint64_t ticks);
// For a span that has no begin.
uint64_t new_span_id();

}  // namespace opscope::recorder
