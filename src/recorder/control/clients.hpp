#pragma once

#include <opscope/opscope.h>

#include "base/settings.hpp"
#include "recorder/control/listeners.hpp"
#include "recorder/steps/step_policy.hpp"

// The recording's clients, and their starts of each kind and device. Whatever here can fail throws Failure.
namespace opscope::recorder {

void init_client(Turn& turn, const opscope_options* options, opscope_client& client);
void start_client(Turn& turn, opscope_client client, const opscope_selection* selection);
void stop_client(Turn& turn, opscope_client client, const opscope_selection* selection);
void finalize_client(Turn& turn, opscope_client& client);

// Makes OPSCOPE_OUTPUT a client that is started, if it is set.
void start_environment_client(Turn& turn);

// Tells a new listener of each client's init, and of the starts that still hold.
void replay_clients(Turn& turn, const Listener& listener);

opscope_kind register_kind(StateLock& lock, std::string_view name);

// For `opscope ctl`: switches these on or off, whatever the clients have started. With neither list, a stop
// switches off everything, and a start goes back to what the clients have started.
void overrule_clients(Turn& turn, bool on, std::string_view kinds, std::string_view devices);

void set_gate(Turn& turn, Gate gate);
Gate current_gate();
// Whether this recording has, which its forked children go by.
extern std::atomic<bool> has_turned_light;

}  // namespace opscope::recorder
