#include <map>
#include <set>
#include <unordered_map>

#include "analysis/median.hpp"
#include "analysis/predict/linker.hpp"
#include "model/scans.hpp"
#include "model/wait_keys.hpp"

namespace opscope {
namespace {

// A device's clock may be this far from the host's, and tasks of one stream may overlap by this much.
constexpr int64_t kClockSlackNs = 20'000;
// A thread that has what it waited for runs again within this.
constexpr int64_t kWakeNs = 1'000'000;
// No driver holds up launches with fewer tasks queued.
constexpr int64_t kLeastFullQueue = 256;
constexpr int64_t kLongestLaunchNs = 10'000;  // that waited for nothing

struct TaskStream {
  int32_t device = 0;
  int64_t number = 0;
  std::vector<TaskId> tasks;       // in the order of their starts
  std::vector<int64_t> queued_ns;  // by when each was launched; it never falls

  TaskId last_queued_by(int64_t time_ns) const {
    const auto count = static_cast<size_t>(std::ranges::upper_bound(queued_ns, time_ns) - queued_ns.begin());
    return count > 0 ? tasks[count - 1] : TaskId::none;
  }
};

// What a call's arguments say that it, or a stream, waits for.
struct StatedWait {
  struct Event {
    int64_t stream, time_ns;
  };

  std::optional<int64_t> stream;
  std::vector<Event> events;
};

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return name.find(word) != std::string_view::npos; });
}

class DeviceLinker {
 public:
  explicit DeviceLinker(Linker& linker)
      : linker_(linker),
        tables_(linker.tables()),
        scopes_(tables_.scopes),
        tasks_(tables_.tasks),
        ends_(tasks_.size(), PointId::none),
        stream_of_(tasks_.size()),
        launched_(tables_.threads.size()) {}

  Column<TaskId, PointId> link() && {
    gather_tasks();
    std::vector<ScopeId> calls = scopes_of_kind(scopes_, ScopeKind::runtime);
    std::erase_if(calls, [&](ScopeId id) { return !is_here(id); });
    read_stated_waits(calls);
    link_streams();
    for (const ScopeId call : calls) link_stream_wait(call);
    for (const ScopeId call : flagged_scopes(scopes_, {.synchronizes = true})) {
      if (is_here(call) && !scopes_.flags[call].asynchronous) link_sync(call);
    }
    link_waits_of_jax();
    for (const ThreadId thread : launched_.ids()) link_full_queue(thread);
    return std::move(ends_);
  }

 private:
  bool is_here(ScopeId id) const {
    return id != ScopeId::none && scopes_.start_ns[id] >= linker_.range().start_ns &&
           scopes_.start_ns[id] <= linker_.range().end_ns && linker_.is_main(scopes_.thread[id]);
  }
  int64_t launched_ns(TaskId task) const {
    return tasks_.launch[task] != ScopeId::none ? scopes_.start_ns[tasks_.launch[task]]
                                                : tasks_.start_ns[task];
  }
  PointId start_of(TaskId task) const { return start_of_work(ends_[task]); }

  // A later step's tasks are known by their place on their stream, as a window may lack their launches.
  void drop_later_tasks() {
    const int64_t last_ns = linker_.last_launch_ns();
    std::set<std::pair<int32_t, int64_t>> reached;
    for (size_t at = by_end_.size(); at > 0 && tasks_.start_ns[by_end_[at - 1]] > last_ns; --at) {
      TaskId& task = by_end_[at - 1];
      const std::pair stream(tasks_.device[task], tasks_.stream[task]);
      if (launched_ns(task) <= last_ns) reached.insert(stream);
      if (!reached.contains(stream)) task = TaskId::none;
    }
    std::erase(by_end_, TaskId::none);
  }

  void gather_tasks() {
    for (const TaskId task : tasks_.ids()) {
      if (launched_ns(task) <= linker_.range().end_ns && tasks_.end_ns[task] >= linker_.range().start_ns)
        by_end_.push_back(task);
    }
    put_in_order(by_end_, [&](TaskId task) { return tasks_.start_ns[task]; });
    drop_later_tasks();
    linker_.make_room_for_tasks(by_end_.size());
    std::map<std::pair<int32_t, int64_t>, uint32_t> places;
    uint32_t place = 0;
    for (const TaskId task : by_end_) {
      const std::pair key(tasks_.device[task], tasks_.stream[task]);
      if (streams_.empty() || key != std::pair(streams_[place].device, streams_[place].number))
        place = places.try_emplace(key, streams_.size()).first->second;
      if (place == streams_.size()) streams_.push_back({key.first, key.second});
      stream_of_[task] = place;
      streams_[place].tasks.push_back(task);
      streams_[place].queued_ns.push_back(launched_ns(task));
      ends_[task] = linker_.add_work({tasks_.start_ns[task], tasks_.end_ns[task]}, LinkType::task,
                                     static_cast<uint32_t>(task));
      if (is_here(tasks_.launch[task])) launched_[scopes_.thread[tasks_.launch[task]]].push_back(task);
    }
    for (TaskStream& stream : streams_) {
      for (size_t at = stream.tasks.size(); at-- > 1;)
        stream.queued_ns[at - 1] = std::min(stream.queued_ns[at - 1], stream.queued_ns[at]);
    }
    for (std::vector<TaskId>& own : launched_)
      put_in_order(own, [&](TaskId task) { return launched_ns(task); });
    put_in_order(by_end_, [&](TaskId task) { return tasks_.end_ns[task]; });
  }

  void read_stated_waits(std::span<const ScopeId> calls) {
    if (tables_.arguments.empty()) return;
    std::vector<int64_t> records_ns;
    for (const ScopeId call : calls) {
      if (has_word(tables_.strings[scopes_.name[call]], {"EventRecord"}))
        records_ns.push_back(scopes_.start_ns[call]);
    }
    std::ranges::sort(records_ns);
    // A back end works out an age a moment before its call's scope begins, so the event seems a little
    // younger.
    const auto recorded_ns = [&](int64_t about_ns) {
      const auto after = std::ranges::upper_bound(records_ns, about_ns);
      return after != records_ns.begin() && about_ns - after[-1] < kClockSlackNs ? after[-1] : about_ns;
    };
    for (const Argument& argument : tables_.arguments) {
      const ScopeId call = argument.scope;
      if (argument.type != Argument::Type::integer || scopes_.kind[call] != ScopeKind::runtime ||
          !is_here(call))
        continue;
      const std::string_view key = tables_.strings[argument.key];
      if (key == kWaitingStreamKey) stated_[call].stream = argument.integer;
      if (key.starts_with(kAwaitedStreamKey))
        stated_[call].events.push_back({argument.integer, scopes_.start_ns[call]});
      if (key.starts_with(kEventAgeKey) && !stated_[call].events.empty())
        stated_[call].events.back().time_ns =
            recorded_ns(scopes_.start_ns[call] - std::clamp<int64_t>(argument.integer, 0, kTimeLimitNs));
    }
  }

  TaskId last_ended_in(Interval time) const {
    const auto after =
        std::ranges::upper_bound(by_end_, time.end_ns, {}, [&](TaskId task) { return tasks_.end_ns[task]; });
    return after != by_end_.begin() && tasks_.end_ns[after[-1]] > time.start_ns ? after[-1] : TaskId::none;
  }

  void link_streams() {
    for (const TaskStream& stream : streams_) {
      TaskId last = TaskId::none;
      for (const TaskId task : stream.tasks) link_task(task, std::exchange(last, task));
      mark_backlog(stream);
    }
  }

  // A task with no launch is from before the trace, if the stream's later ones have theirs.
  void mark_backlog(const TaskStream& stream) {
    const auto first_own =
        std::ranges::find_if(stream.tasks, [&](TaskId task) { return is_here(tasks_.launch[task]); });
    for (auto task = stream.tasks.begin(); task != first_own; ++task) {
      const bool has_launch = tasks_.launch[*task] != ScopeId::none;
      if (has_launch ? launched_ns(*task) >= linker_.range().start_ns : first_own == stream.tasks.end())
        continue;
      linker_.add_to_backlog(start_of(*task));
      linker_.add_to_backlog(ends_[*task]);
    }
  }

  void link_task(TaskId task, TaskId before) {
    const int64_t start_ns = tasks_.start_ns[task];
    int64_t ready_ns = -kTimeLimitNs;
    const auto link_from = [&](PointId from, LinkType type, bool is_inferred) {
      linker_.link(from, start_of(task), type, is_inferred, static_cast<uint32_t>(task));
      ready_ns = std::max(ready_ns, linker_.time_ns(from));
    };
    if (before != TaskId::none) {
      // An out-of-order queue runs its commands beside each other.
      const bool is_beside = tasks_.end_ns[before] - start_ns > kClockSlackNs;
      link_from(is_beside ? start_of(before) : ends_[before], LinkType::stream, false);
    }
    if (const ScopeId call = tasks_.launch[task]; is_here(call)) {
      const int64_t time_ns = std::max(scopes_.start_ns[call], std::min(start_ns, scopes_.end_ns[call]));
      link_from(linker_.on_thread(scopes_.thread[call], time_ns), LinkType::launch, false);
      if (const auto stated = stated_.find(call); stated != stated_.end()) {
        for (const TaskId awaited : tasks_behind(stated->second, start_ns))
          link_from(ends_[awaited], LinkType::stream_wait, false);
      }
    }
    // A task that was ready, and started just as another ended, waited for it.
    if (ready_ns == -kTimeLimitNs || start_ns - ready_ns <= kClockSlackNs) return;
    const TaskId other = last_ended_in({start_ns - std::min((start_ns - ready_ns) / 2, kWakeNs), start_ns});
    if (other != TaskId::none && other != task) link_from(ends_[other], LinkType::stream_wait, true);
  }

  // Streams of several devices may have one number, and the one that is meant was done in time.
  std::vector<TaskId> tasks_behind(const StatedWait& wait, int64_t done_by_ns) const {
    std::vector<TaskId> found;
    for (const auto& [number, time_ns] : wait.events) {
      for (const TaskStream& stream : streams_) {
        const TaskId task = stream.number == number ? stream.last_queued_by(time_ns) : TaskId::none;
        if (task != TaskId::none && tasks_.end_ns[task] - done_by_ns <= kWakeNs) found.push_back(task);
      }
    }
    return found;
  }

  // The thread's launches from that time on.
  std::span<const TaskId> launched_from(ThreadId thread, int64_t time_ns) const {
    const std::vector<TaskId>& own = launched_[thread];
    return {std::ranges::lower_bound(own, time_ns, {}, [&](TaskId task) { return launched_ns(task); }),
            own.end()};
  }

  TaskId next_on_stream(int64_t number, int64_t time_ns) const {
    for (const TaskStream& stream : streams_) {
      if (stream.number != number) continue;
      const auto next = std::ranges::upper_bound(stream.queued_ns, time_ns);
      if (next != stream.queued_ns.end())
        return stream.tasks[static_cast<size_t>(next - stream.queued_ns.begin())];
    }
    return TaskId::none;
  }

  // Where the call does not say, the stream that waits is that of the thread's next launch, and it waits for
  // those that were done in time.
  void link_stream_wait(ScopeId call) {
    const auto stated = stated_.find(call);
    const StatedWait wait = stated != stated_.end() ? stated->second : StatedWait();
    if (!wait.stream && !tables_.strings[scopes_.name[call]].ends_with("StreamWaitEvent")) return;
    const int64_t time_ns = scopes_.start_ns[call];
    const std::span<const TaskId> later = launched_from(scopes_.thread[call], time_ns);
    const TaskId task = wait.stream     ? next_on_stream(*wait.stream, time_ns)
                        : later.empty() ? TaskId::none
                                        : later[0];
    if (task == TaskId::none) return;
    const auto hold_back = [&](TaskId awaited) {
      linker_.link(ends_[awaited], start_of(task), LinkType::stream_wait, wait.events.empty(),
                   static_cast<uint32_t>(task));
    };
    std::ranges::for_each(tasks_behind(wait, tasks_.start_ns[task]), hold_back);
    if (!wait.events.empty()) return;
    for (const TaskStream& stream : streams_) {
      if (stream.device != tasks_.device[task] || stream.number == tasks_.stream[task]) continue;
      const TaskId awaited = stream.last_queued_by(time_ns);
      if (awaited != TaskId::none && tasks_.end_ns[awaited] <= tasks_.start_ns[task]) hold_back(awaited);
    }
  }

  void add_if_done(TaskId task, Interval wait, bool is_inferred, std::vector<Linker::Cause>& causes) const {
    if (task != TaskId::none && tasks_.end_ns[task] - wait.end_ns <= kClockSlackNs)
      causes.push_back({ends_[task], LinkType::sync, is_inferred});
  }

  std::vector<Linker::Cause> all_streams_for(Interval wait, bool is_inferred) const {
    std::vector<Linker::Cause> causes;
    for (const TaskStream& stream : streams_)
      add_if_done(stream.last_queued_by(wait.start_ns), wait, is_inferred, causes);
    return causes;
  }

  void link_sync(ScopeId call) {
    const ThreadId thread = scopes_.thread[call];
    const std::string_view name = tables_.strings[scopes_.name[call]];
    Interval time{scopes_.start_ns[call], scopes_.end_ns[call]};
    std::vector<Linker::Cause> causes;
    const auto add = [&](TaskId task, bool is_inferred) { add_if_done(task, time, is_inferred, causes); };
    const std::span<const TaskId> later = launched_from(thread, time.start_ns);
    const auto stated = stated_.find(call);
    if (!later.empty() && tasks_.launch[later[0]] == call) {
      // A copy, which the call may have had to prepare.
      const TaskId before = streams_[stream_of_[later[0]]].last_queued_by(time.start_ns - 1);
      const bool was_idle = before == TaskId::none || tasks_.end_ns[before] <= time.start_ns;
      if (was_idle && stated == stated_.end())
        time.start_ns = std::clamp(tasks_.start_ns[later[0]], time.start_ns, time.end_ns);
      for (size_t at = 0; at < later.size() && tasks_.launch[later[at]] == call; ++at) add(later[at], false);
      linker_.join(thread, time, causes);
      return;
    }
    if (stated != stated_.end() && !stated->second.events.empty()) {
      for (const TaskId task : tasks_behind(stated->second, time.end_ns)) add(task, false);
    } else if (has_word(name, {"DeviceSync", "CtxSync", "SynchronizeDevice", "Free"}) ||
               streams_.size() == 1) {
      causes = all_streams_for(time, false);
    } else if (later.size() < launched_[thread].size() && !has_word(name, {"Event"})) {
      add(later.data()[-1], true);
    }
    // It returned just as a task ended.
    const TaskId last =
        last_ended_in({std::max(time.start_ns, time.end_ns - 5 * kWakeNs), time.end_ns + kClockSlackNs});
    const auto has_ended_sooner = [&](const Linker::Cause& cause) {
      return tasks_.end_ns[last] - linker_.time_ns(cause.point) > (stated != stated_.end() ? kWakeNs : 0);
    };
    if (last != TaskId::none && launched_ns(last) < time.end_ns &&
        std::ranges::all_of(causes, has_ended_sooner))
      add(last, true);
    const int64_t woken_ns = linker_.join(thread, time, causes) + kWakeNs;
    const bool only_waits = has_word(name, {"ynchronize", "Finish", "Wait"});
    if (only_waits && time.end_ns > woken_ns && !streams_.empty())
      linker_.add_wait(thread, {woken_ns, time.end_ns});
  }

  // JAX waits with no call to the device: a thread of its own tells it when the tasks are done.
  void link_waits_of_jax() {
    const auto is_wait = [&](StringId name) { return tables_.strings[name].ends_with(kWaitedFor); };
    bool has_any = false;
    for (const StringId name : tables_.strings.ids()) has_any = has_any || is_wait(name);
    if (!has_any || streams_.empty()) return;
    for (const ScopeId wait : scopes_of_kind(scopes_, ScopeKind::op)) {
      if (!is_here(wait) || !is_wait(scopes_.name[wait])) continue;
      const Interval time{scopes_.start_ns[wait], scopes_.end_ns[wait]};
      linker_.join(scopes_.thread[wait], time, all_streams_for(time, true));
    }
  }

  // The tasks that have been launched by then, and have not ended.
  int64_t queued_at(int64_t time_ns) const {
    int64_t count = by_end_.begin() - std::ranges::upper_bound(by_end_, time_ns, {}, [&](TaskId task) {
                      return tasks_.end_ns[task];
                    });
    for (const TaskStream& stream : streams_)
      count += std::ranges::upper_bound(stream.queued_ns, time_ns) - stream.queued_ns.begin();
    return count;
  }

  // Once a host is far enough ahead, each launch waits for room. That is the device's time and not the
  // host's.
  void link_full_queue(ThreadId thread) {
    std::vector<ScopeId> calls;
    std::vector<int64_t> durations_ns;
    for (const std::span<const TaskId> own = launched_[thread]; const TaskId& task : own) {
      const ScopeId call = tasks_.launch[task];
      // A graph's launch is long of itself, and queues all its tasks.
      const bool is_alone = (&task == &own.front() || tasks_.launch[(&task)[-1]] != call) &&
                            (&task == &own.back() || tasks_.launch[(&task)[1]] != call);
      if (!is_alone || scopes_.kind[call] != ScopeKind::runtime || scopes_.flags[call].synchronizes) continue;
      calls.push_back(call);
      durations_ns.push_back(scopes_.duration_ns(call));
    }
    const int64_t usual_ns = std::min(quantile(std::move(durations_ns), 0.1), kLongestLaunchNs);
    for (const ScopeId call : calls) {
      const Interval wait{scopes_.start_ns[call] + usual_ns, scopes_.end_ns[call]};
      if (wait.length_ns() <= usual_ns || queued_at(wait.start_ns) < kLeastFullQueue) continue;
      if (const TaskId task = last_ended_in(wait); task != TaskId::none)
        linker_.join(thread, wait, {{{ends_[task], LinkType::full_queue, true}}});
    }
  }

  Linker& linker_;
  const Tables& tables_;
  const ScopeTable& scopes_;
  const TaskTable& tasks_;
  Column<TaskId, PointId> ends_;
  Column<TaskId, uint32_t> stream_of_;
  Column<ThreadId, std::vector<TaskId>> launched_;  // in the order of their launches
  std::vector<TaskStream> streams_;
  std::vector<TaskId> by_end_;
  std::unordered_map<ScopeId, StatedWait> stated_;
};

}  // namespace

Column<TaskId, PointId> link_devices(Linker& linker) { return DeviceLinker(linker).link(); }

}  // namespace opscope
