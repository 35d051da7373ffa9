#include "recorder/live/subscriptions.hpp"

#include <algorithm>

#include "recorder/devices/devices.hpp"
#include "recorder/devices/graphs.hpp"
#include "recorder/failure.hpp"
#include "recorder/live/live_feed.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {
namespace {

opscope_notice subscription_notice(uint32_t type, const Subscriber& subscriber) {
  opscope_notice notice = make_notice(type);
  notice.device = subscriber.device();
  notice.graph = subscriber.graph();
  return notice;
}

struct Subscriptions {
  std::map<uint64_t, std::shared_ptr<Subscriber>> live;
  uint64_t made = 0;
};

Subscriptions& subscriptions() {
  static auto* const only = new Subscriptions;
  return *only;
}

DeviceSet only(int32_t device) { return device != OPSCOPE_HOST ? DeviceSet().set(device) : DeviceSet(); }

DeviceSet subscribed_devices() {
  DeviceSet devices;
  for (const auto& [id, subscriber] : subscriptions().live) devices |= only(subscriber->device());
  return devices;
}

void tell_feed_what_stands(StateLock& lock) {
  for (const int32_t device : open_devices(lock)) {
    live_feed().open(device_record(lock, device));
    if (const std::optional<format::ClockReading> reading = last_clock(lock, device))
      live_feed().note(*reading);
  }
  for (const LoadedGraph& loaded : loaded_graphs(lock)) live_feed().load(loaded.load, loaded.graph);
}

void leave_feed(Turn& turn, const Subscriber& subscriber) {
  live_feed().remove(subscriber);
  set_subscribed(turn, !subscriptions().live.empty());
}

}  // namespace

uint64_t subscribe(Turn& turn, uint32_t graph, const opscope_subscriber& receiver) {
  const int32_t device = loaded_graph(turn, graph).device;
  const std::shared_ptr<Subscriber> subscriber = Subscriber::start(graph, device, receiver);
  const uint64_t id = ++subscriptions().made;
  try {
    live_feed().add(subscriber);
    if (subscriptions().live.empty()) tell_feed_what_stands(turn);
    subscriptions().live.emplace(id, subscriber);
    set_subscribed(turn, true);
    want_devices(turn, Audience::subscribers, subscribed_devices(), only(device));
  } catch (...) {
    subscriptions().live.erase(id);
    leave_feed(turn, *subscriber);
    turn.call_out([&] { subscriber->close(Subscriber::Patience::brief); });
    throw;
  }
  tell_all(turn, subscription_notice(OPSCOPE_NOTICE_SUBSCRIBE, *subscriber));
  return id;
}

std::shared_ptr<Subscriber> unsubscribe(Turn& turn, uint64_t id) {
  const auto found = subscriptions().live.find(id);
  if (found == subscriptions().live.end()) {
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, "there is no such subscription; it may have ended already");
  }
  std::shared_ptr<Subscriber> subscriber = found->second;
  subscriptions().live.erase(found);
  if (device_state(subscriber->device()).flags != 0) flush_device(turn, subscriber->device());
  const std::string fault = want_devices(turn, Audience::subscribers, subscribed_devices(), {});
  if (!fault.empty()) warn(fault);
  leave_feed(turn, *subscriber);
  tell_all(turn, subscription_notice(OPSCOPE_NOTICE_UNSUBSCRIBE, *subscriber));
  return subscriber;
}

void follow_graph(uint32_t graph, int32_t device) {
  const auto has_moved = [&](const auto& entry) {
    return entry.second->graph() == graph && entry.second->device() != device;
  };
  if (const StateLock lock; std::ranges::none_of(subscriptions().live, has_moved)) return;
  try {
    refuse_in_free_callback();
    Turn turn(Turn::Entry::nested);
    for (auto& entry : subscriptions().live) {
      if (has_moved(entry)) entry.second->move_to(device);
    }
    want_devices(turn, Audience::subscribers, subscribed_devices(), only(device));
  } catch (const Failure& failure) {
    warn(concat("the subscribers of graph ", std::to_string(graph), " cannot follow it: ", failure.what()));
  }
}

void replay_subscriptions(Turn& turn, const Listener& listener) {
  for (const auto& [id, subscriber] : subscriptions().live) {
    tell(turn, listener, subscription_notice(OPSCOPE_NOTICE_SUBSCRIBE, *subscriber));
  }
}

std::vector<std::shared_ptr<Subscriber>> end_subscriptions(StateLock& /*lock*/) {
  std::vector<std::shared_ptr<Subscriber>> ended;
  for (const auto& [id, subscriber] : subscriptions().live) {
    live_feed().remove(*subscriber);
    ended.push_back(subscriber);
  }
  return ended;
}

void forget_subscriptions(StateLock& lock) {
  if (subscriptions().made == 0) return;
  // The old feed keeps the subscribers, whose locks may be held, from being destroyed.
  for (const auto& [id, subscriber] : subscriptions().live) subscriber->close_descriptor();
  subscriptions().live.clear();
  replace_live_feed();
  set_subscribed(lock, false);
}

}  // namespace opscope::recorder
