#pragma once

#include <opscope/backend.h>

#include <functional>

#include "recorder/locks.hpp"

// The program's own receivers of what back ends report. Whatever here can fail throws Failure.
namespace opscope::recorder {

extern std::atomic<bool> has_reporters;

uint32_t add_reporter(const opscope_reporter& reporter);
void remove_reporter(uint32_t reporter);

// What a reporter reports itself does not come back to the reporters.
void for_each_reporter(const std::function<void(const opscope_reporter&)>& call);

// At exit, and in a forked child. They can still be removed.
void silence_reporters(StateLock& lock);

}  // namespace opscope::recorder
