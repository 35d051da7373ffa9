#pragma once

#include "recorder/write/thread_writer.hpp"

// The host's steps: it records them, and carries out what the recording's StepPolicy decides at each.
namespace opscope::recorder {

// `flags` are the C interface's. Gives the span's id, or 0 if the step is not kept.
uint64_t begin_step(ThreadWriter& writer, int64_t index, std::string_view label, uint32_t flags);
void end_step(ThreadWriter& writer, uint64_t id, uint64_t ticks);

void mark_step(ThreadWriter& writer);
void extend_step(ThreadWriter& writer);
void restart_step(ThreadWriter& writer);

void keep_this_moment(ThreadWriter& writer);

}  // namespace opscope::recorder
