#pragma once

#include "recorder/thread_writer.hpp"

// Asynchronous scopes and steps, which belong to no thread's stack. While one is open it has a slot in the
// pool, so that each block can restate it, and its end repeats its begin.
namespace opscope::recorder {

// Above the id of every span so far.
uint64_t next_span_id();

// `flags` are Span's. Gives the span's id, or 0 if it was dropped.
uint64_t begin_span(ThreadWriter& writer, const format::Label& label, uint32_t flags, int64_t index,
                    uint64_t ticks);
void end_span(ThreadWriter& writer, uint64_t id, uint64_t ticks);

void mark_step(ThreadWriter& writer);

}  // namespace opscope::recorder
