#pragma once

#include <opscope/opscope.h>

#include "recorder/control/listeners.hpp"
#include "recorder/live/subscriber.hpp"

// Who subscribes to which graph, and the devices that run for them. Whatever here can fail throws Failure.
namespace opscope::recorder {

uint64_t subscribe(Turn& turn, uint32_t graph, const opscope_subscriber& receiver);
// The caller closes the subscriber, once it has let go of the turn, which the callback may be waiting for.
std::shared_ptr<Subscriber> unsubscribe(Turn& turn, uint64_t id);
// Call it, with no lock held, after a graph is loaded: it may be on another device than before.
void follow_graph(uint32_t graph, int32_t device);

void replay_subscriptions(Turn& turn, const Listener& listener);

// At exit. The caller closes them. They can still be unsubscribed.
std::vector<std::shared_ptr<Subscriber>> end_subscriptions(StateLock& lock);
// In a forked child.
void forget_subscriptions(StateLock& lock);

}  // namespace opscope::recorder
