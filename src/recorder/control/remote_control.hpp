#pragma once

#include <cstdint>
#include <string>

#include "recorder/locks.hpp"

// Obeys `opscope ctl`.
namespace opscope::recorder {

// For the packer, which must never wait for the turn: a stop holds that while it waits for the packer. So new
// requests get a thread of their own.
void look_for_requests(const std::string& directory, uint64_t control_bytes, int32_t rank);
uint64_t obeyed_control_bytes();

// For a new session. A forked child goes on where its parent was.
void forget_requests(StateLock& lock);
void forget_control_thread();

}  // namespace opscope::recorder
