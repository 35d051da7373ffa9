#pragma once

#include "recorder/locks.hpp"

// The thread that flushes running devices and reads their clocks.
namespace opscope::recorder {

// Starts it if a device that runs needs it. It ends by itself.
void poll_devices_while_they_run(Turn& turn);
// In a forked child.
void forget_poller(StateLock& lock);

// Records a reading, if the device's back end can give one.
void read_device_clock(Turn& turn, int32_t device);

}  // namespace opscope::recorder
