#pragma once

#include <map>
#include <mutex>
#include <variant>

#include "format/device_clock.hpp"
#include "recorder/live/subscriber.hpp"

namespace opscope::recorder {

// Takes what threads report, joins it to nodes on a thread of its own, and hands it to the subscribers. Those
// who report wait only for a push onto a bounded queue. While there is no subscriber, it keeps nothing.
class LiveFeed {
 public:
  struct HostScope {
    format::NodeName node;
    int64_t start_ns;
    int64_t end_ns;
  };
  struct Launch {
    format::LaunchRecord record;
    int64_t time_ns;
  };
  using Event = std::variant<format::TaskRecord, Launch, HostScope>;

  void push(const Event& event);
  // Tasks that the device's back end lost. Whose they were is not known, so each of its subscribers is told.
  void lose(int32_t device, uint64_t count);

  // What events are joined by. With the first subscriber, the caller tells again what it has told before.
  void open(const format::DeviceRecord& device) { tell(device); }
  void note(const format::ClockReading& reading) { tell(reading); }
  void load(const format::GraphLoad& load, std::shared_ptr<const format::IndexedGraph> graph) {
    tell(Load{load, std::move(graph)});
  }
  void unload(const format::GraphUnload& unload) { tell(unload); }

  void add(std::shared_ptr<Subscriber> subscriber);
  // It gets all that was pushed before.
  void remove(const Subscriber& subscriber);

 private:
  struct Load {
    format::GraphLoad record;
    std::shared_ptr<const format::IndexedGraph> graph;
  };
  using Fact = std::variant<format::DeviceRecord, format::ClockReading, Load, format::GraphUnload>;

  struct Device {
    format::DeviceRecord record;
    std::vector<format::ClockReading> readings;
    format::DeviceClock clock{0, {}};
  };

  // Ids are never taken back, so the older half is forgotten whenever the newer is full.
  // The key is the back end, the id and the time.
  using Launches = std::map<std::tuple<uint32_t, uint64_t, int64_t>, format::NodeMatcher::Match>;

  struct Knowledge {
    std::map<format::DeviceOpening, Device> devices;
    format::NodeMatcher nodes;
    Launches launches, older_launches;
  };

  void tell(Fact fact);
  void pump_while_subscribed();
  void pump();
  void learn(const Fact& fact);
  std::vector<LiveRecord> join(const std::vector<Event>& events,
                               std::map<int32_t, uint64_t>& untimed_by_device);
  std::optional<format::NodeMatcher::Match> node_of(const format::TaskRecord& task, const Device& device,
                                                    int64_t start_ns);

  std::mutex queue_mutex_;
  std::vector<Event> events_;
  std::vector<Fact> facts_;
  uint64_t overflowed_ = 0;
  std::map<int32_t, uint64_t> lost_by_device_;
  bool subscribed_ = false;

  std::mutex pump_mutex_;  // before queue_mutex_
  std::vector<std::shared_ptr<Subscriber>> subscribers_;
  bool thread_runs_ = false;
  Knowledge known_;
};

LiveFeed& live_feed();
// In a forked child, where the old one's threads are gone and its locks may be held.
void replace_live_feed();

}  // namespace opscope::recorder
