#pragma once

#include <opscope/opscope.h>

#include "recorder/locks.hpp"

// Steps that a device times. Their order is checked whether or not anything is recording.
namespace opscope::recorder {

// Takes the state lock. Throws Failure.
void queue_step_point(int32_t device, void* stream, int64_t index, opscope_step_point point);

void forget_stream_steps(StateLock& lock, int32_t device);

}  // namespace opscope::recorder
