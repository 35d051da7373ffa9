#pragma once

#include <opscope/backend.h>

#include "recorder/control/listeners.hpp"

// The comings and goings that touch every part of the recorder: of the process, of back ends and of devices.
// Whatever here can fail throws Failure.
namespace opscope::recorder {

// From the library's constructor and destructor.
void on_load();
void on_exit();

// Call it whenever the program hands over callbacks. At exit, they fall silent before the static objects that
// were made up to now are destroyed.
void guard_callbacks_at_exit(StateLock& lock);

// Adds it, and tells it what still holds.
void welcome_listener(Turn& turn, const Listener& listener);

void attach_backend(const opscope_backend& backend, opscope_backend_id& id);
void detach_backend(uint32_t backend);
void load_backend(const std::string& path);
// The shared objects of the option `backends`.
void load_listed_backends(std::string_view paths);

void attach_device(const opscope_device& device, int32_t* number);
void reset_device(int32_t device);

}  // namespace opscope::recorder
