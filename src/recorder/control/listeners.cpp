#include "recorder/control/listeners.hpp"

#include <algorithm>
#include <vector>

#include "recorder/failure.hpp"

namespace opscope::recorder {
namespace {

std::vector<Listener>& listeners() {
  static auto* const all = new std::vector<Listener>;
  return *all;
}

}  // namespace

opscope_notice make_notice(uint32_t type) {
  return {.struct_size = sizeof(opscope_notice), .type = type, .device = -1};
}

void tell(Turn& turn, const Listener& listener, const opscope_notice& notice) {
  if (!listener.silent) turn.call_out([&] { listener.hear(listener.user, &notice); });
}

void tell_all(Turn& turn, const opscope_notice& notice) {
  for (const Listener& listener : std::vector(listeners())) tell(turn, listener, notice);
}

void add_listener(Turn& /*turn*/, const Listener& listener) {
  if (listener.hear == nullptr) refuse_argument("the listener is null");
  if (std::ranges::find(listeners(), listener) != listeners().end()) {
    throw Failure(OPSCOPE_ERROR_ALREADY_EXISTS, "this listener has been added with this `user` already");
  }
  listeners().push_back(listener);
}

void remove_listener(Turn& /*turn*/, const Listener& listener) {
  if (std::erase(listeners(), listener) == 0) {
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, "this listener has not been added with this `user`");
  }
}

void silence_listeners(StateLock& /*lock*/, Whose whose) {
  for (Listener& listener : listeners())
    listener.silent |= whose == Whose::everyones || listener.backend != 0;
}

}  // namespace opscope::recorder
