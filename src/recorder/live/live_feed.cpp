#include "recorder/live/live_feed.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/launch_rule.hpp"
#include "recorder/host.hpp"

namespace opscope::recorder {
namespace {

constexpr unsigned kPumpEveryUs = 5'000;
constexpr size_t kMostQueuedEvents = 1 << 18;
constexpr size_t kMostLaunches = 1 << 16;
constexpr size_t kMostReadings = 64;
constexpr int64_t kLatestReportNs = 10'000'000'000;

LiveFeed*& feed_pointer() {
  static auto* feed = new LiveFeed;
  return feed;
}

}  // namespace

LiveFeed& live_feed() { return *feed_pointer(); }

void replace_live_feed() {
  static auto* const abandoned = new std::vector<LiveFeed*>;
  abandoned->push_back(std::exchange(feed_pointer(), new LiveFeed));
}

void LiveFeed::push(const Event& event) {
  const std::lock_guard lock(queue_mutex_);
  if (!subscribed_) return;
  if (events_.size() < kMostQueuedEvents) {
    events_.push_back(event);
  } else {
    ++overflowed_;
  }
}

void LiveFeed::lose(int32_t device, uint64_t count) {
  const std::lock_guard lock(queue_mutex_);
  if (subscribed_) lost_by_device_[device] += count;
}

void LiveFeed::tell(Fact fact) {
  const std::lock_guard lock(queue_mutex_);
  if (subscribed_) facts_.push_back(std::move(fact));
}

void LiveFeed::add(std::shared_ptr<Subscriber> subscriber) {
  const std::lock_guard pumping(pump_mutex_);
  // What came before it is not its own.
  pump();
  if (!thread_runs_) start_thread("opscope-live", [this] { pump_while_subscribed(); }).detach();
  thread_runs_ = true;
  subscribers_.push_back(std::move(subscriber));
  const std::lock_guard lock(queue_mutex_);
  subscribed_ = true;
}

void LiveFeed::remove(const Subscriber& subscriber) {
  const std::lock_guard pumping(pump_mutex_);
  pump();
  std::erase_if(subscribers_, [&](const auto& known) { return known.get() == &subscriber; });
  if (!subscribers_.empty()) return;
  known_ = {};
  const std::lock_guard lock(queue_mutex_);
  subscribed_ = false;
  events_ = std::vector<Event>();
  facts_.clear();
}

void LiveFeed::pump_while_subscribed() {
  for (;; usleep(kPumpEveryUs)) {
    const std::lock_guard pumping(pump_mutex_);
    thread_runs_ = !subscribers_.empty();
    if (!thread_runs_) return;
    pump();
  }
}

void LiveFeed::pump() {
  std::vector<Event> events;
  std::vector<Fact> facts;
  std::map<int32_t, uint64_t> lost_by_device;
  uint64_t lost = 0;
  {
    const std::lock_guard lock(queue_mutex_);
    events.swap(events_);
    facts.swap(facts_);
    lost_by_device.swap(lost_by_device_);
    lost = std::exchange(overflowed_, 0);
  }
  try {
    for (const Fact& fact : facts) learn(fact);
    const std::vector<LiveRecord> records = join(events, lost_by_device);
    for (const auto& subscriber : subscribers_) subscriber->offer(records);
  } catch (const std::bad_alloc&) {
    lost += events.size();
  }
  for (const auto& subscriber : subscribers_) {
    const auto of_device = lost_by_device.find(subscriber->device());
    subscriber->lose(lost + (of_device != lost_by_device.end() ? of_device->second : 0));
  }
}

void LiveFeed::learn(const Fact& fact) {
  if (const auto* device = std::get_if<format::DeviceRecord>(&fact)) {
    known_.devices[device->opening] = {*device, {}, {device->ticks_per_second, {}}};
  } else if (const auto* reading = std::get_if<format::ClockReading>(&fact)) {
    Device& read = known_.devices[reading->opening];
    if (read.readings.size() == kMostReadings) read.readings.erase(read.readings.begin());
    read.readings.push_back(*reading);
    read.clock = {read.record.ticks_per_second, read.readings};
  } else if (const auto* load = std::get_if<Load>(&fact)) {
    known_.nodes.load(load->record, load->graph);
  } else if (const auto* unload = std::get_if<format::GraphUnload>(&fact)) {
    known_.nodes.unload(*unload);
    known_.nodes.forget_unloaded_before(unload->time_ns - kLatestReportNs);
  }
}

std::optional<format::NodeMatcher::Match> LiveFeed::node_of(const format::TaskRecord& task,
                                                            const Device& device, int64_t start_ns) {
  for (const Launches* launches : {&known_.launches, &known_.older_launches}) {
    const auto last = launches->upper_bound({device.record.backend, task.launch, INT64_MAX});
    const auto found =
        launch_of_task(launches->lower_bound({device.record.backend, task.launch, INT64_MIN}), last,
                       start_ns + std::min(device.clock.error_ns(), kMostLaunchSkewNs), kMostLaunchSkewNs,
                       [](const auto& entry) { return std::get<2>(entry.first); });
    if (found == last) continue;
    if (found->second.graph) return found->second;
    break;
  }
  if (!task.has_id) return std::nullopt;
  return known_.nodes.match(task.opening, {task.stream, task.id, task.generation}, start_ns,
                            device.clock.error_ns());
}

std::vector<LiveRecord> LiveFeed::join(const std::vector<Event>& events,
                                       std::map<int32_t, uint64_t>& untimed_by_device) {
  std::vector<LiveRecord> records;
  std::vector<std::pair<int64_t, const format::TaskRecord*>> tasks;
  for (const Event& event : events) {
    if (const auto* task = std::get_if<format::TaskRecord>(&event)) {
      const Device& device = known_.devices[task->opening];
      if (task->is_timed()) {
        tasks.emplace_back(device.clock(task->start_ticks), task);
      } else {
        ++untimed_by_device[device.record.device];
      }
    } else if (const auto* launch = std::get_if<Launch>(&event)) {
      if (known_.launches.size() == kMostLaunches) known_.older_launches = std::exchange(known_.launches, {});
      // One with no node is kept too, as its id may have had one before it wrapped.
      const auto& [record, time_ns] = *launch;
      const auto node = record.node ? known_.nodes.match(*record.node, time_ns) : std::nullopt;
      known_.launches[{record.backend, record.id, time_ns}] = node.value_or(format::NodeMatcher::Match());
    } else if (const auto* scope = std::get_if<HostScope>(&event)) {
      const auto node = known_.nodes.match(scope->node, scope->start_ns);
      if (node && node->opening == 0)
        records.push_back({*node, OPSCOPE_HOST, 0, scope->start_ns, scope->end_ns});
    }
  }
  std::ranges::sort(tasks);
  for (const auto& [start_ns, task] : tasks) {
    const Device& device = known_.devices[task->opening];
    if (const auto node = node_of(*task, device, start_ns)) {
      records.push_back({*node, device.record.device, task->stream, start_ns, device.clock(task->end_ticks)});
    }
  }
  return records;
}

}  // namespace opscope::recorder
