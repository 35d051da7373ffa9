#pragma once

#include <opscope/opscope.h>

#include "recorder/locks.hpp"

// Those who hear each command: the program's listeners, and back ends.
namespace opscope::recorder {

struct Listener {
  opscope_listener hear;
  void* user;
  uint32_t backend = 0;
  bool silent = false;

  bool operator==(const Listener& other) const {
    return hear == other.hear && user == other.user && backend == other.backend;
  }
};

opscope_notice make_notice(uint32_t type);

void tell(Turn& turn, const Listener& listener, const opscope_notice& notice);
void tell_all(Turn& turn, const opscope_notice& notice);

// Both throw Failure.
void add_listener(Turn& turn, const Listener& listener);
void remove_listener(Turn& turn, const Listener& listener);

// In a forked child, and at exit, where the listeners may have been destroyed. They can still be removed.
enum class Whose : bool { backends, everyones };
void silence_listeners(StateLock& lock, Whose whose);

}  // namespace opscope::recorder
