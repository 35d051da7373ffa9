#include "export/tracks.hpp"

#include <fmt/format.h>

#include "export/event_ids.hpp"
#include "model/scans.hpp"

namespace opscope {

Placement::Placement(const Tables& tables) : order(scopes_by_thread(tables)) {
  DrawnStack stack;
  for (const ScopeId id : order) {
    if (!stack.enter(tables.scopes, id, [](ScopeId) {}) && is_written(tables, id))
      beside.emplace_back(id, nullptr);
  }
  for (const TaskId id : tables.tasks.ids()) {
    if (is_written(tables, id)) tasks.emplace_back(id, nullptr);
  }
  for (const StepRow& step : tables.steps) {
    if (is_written(tables, step)) steps.emplace_back(&step, nullptr);
  }
  std::ranges::stable_sort(beside, {},
                           [&](const auto& entry) { return tables.scopes.start_ns[entry.first]; });
  std::ranges::stable_sort(tasks, {}, [&](const auto& entry) { return tables.tasks.start_ns[entry.first]; });
  std::ranges::stable_sort(steps, {}, [](const auto& entry) { return drawn_range(*entry.first).start_ns; });
}

int64_t Tracks::free_id(std::set<int64_t>& taken, int64_t wanted) {
  // Above every id that Linux gives.
  constexpr int64_t kFirstMadeUp = 5'000'000;
  if (wanted <= 0 || wanted >= kFirstMadeUp || taken.contains(wanted))
    wanted = std::max(kFirstMadeUp, taken.empty() ? 0 : *taken.rbegin() + 1);
  taken.insert(wanted);
  return wanted;
}

void Tracks::describe(const Tables& tables, const Owner& owner, Track& track) {
  const auto& [rank, of, first, stream] = owner;
  const std::string prefix = names_ranks_ ? fmt::format("rank {}: ", rank) : "";
  int64_t process = -1;
  int64_t real_pid = 0;
  if (of == Track::Of::stream) {
    const auto device = std::ranges::find(tables.devices, first, &Device::device);
    track.process_name =
        fmt::format("{}device {}{}{}", prefix, first, device != tables.devices.end() ? " " : "",
                    device != tables.devices.end() ? tables.strings[device->name] : "");
    track.name = fmt::format("stream {}", stream);
    process = first;
  } else if (track.thread = static_cast<ThreadId>(first); track.thread == ThreadId::none) {
    track.process_name = prefix + "trace";
    track.name = of == Track::Of::steps ? "steps" : "marks";
  } else {
    const Thread& thread = tables.threads[track.thread];
    const Process& own = tables.processes[thread.process];
    track.process_name =
        prefix + std::string(own.name != StringId::empty ? tables.strings[own.name] : "process");
    track.name = of == Track::Of::steps           ? "steps"
                 : thread.name != StringId::empty ? std::string(tables.strings[thread.name])
                                                  : "thread";
    if (of == Track::Of::beside_thread) track.name = fmt::format("beside {} {}", track.name, thread.tid);
    process = static_cast<int64_t>(thread.process);
    real_pid = own.pid;
  }
  const auto [pid, added] = pids_.try_emplace({rank, of == Track::Of::stream, process});
  if (added) pid->second = free_id(taken_pids_, real_pid);
  track.of = of;
  track.number = ++count_;
  track.pid = pid->second;
  track.is_new_process = added;
  track.tid = free_id(taken_tids_, of == Track::Of::thread && track.thread != ThreadId::none
                                       ? tables.threads[track.thread].tid
                                       : 0);
}

const Track* Tracks::track(const Tables& tables, const Owner& owner, std::optional<Interval> range,
                           Placement& placement) {
  Group& group = groups_[owner];
  const auto [place, added] = group.tracks.try_emplace(range ? group.lanes.place(*range) : 0);
  if (added) {
    describe(tables, owner, place->second);
    placement.added.push_back(&place->second);
  }
  return &place->second;
}

void Tracks::place(const Tables& tables, Placement& placement) {
  const int32_t rank = tables.rank.value_or(0);
  const auto owner = [&](Track::Of of, ThreadId thread) {
    return Owner(rank, of, static_cast<int64_t>(thread), 0);
  };
  for (auto& [step, on] : placement.steps)
    on = track(tables, owner(Track::Of::steps, step->thread), drawn_range(*step), placement);
  for (const ThreadId thread : tables.threads.ids())
    placement.threads.push_back(track(tables, owner(Track::Of::thread, thread), {}, placement));
  placement.first = !placement.threads.empty()
                        ? placement.threads.front()
                        : track(tables, owner(Track::Of::thread, ThreadId::none), {}, placement);
  const ScopeTable& scopes = tables.scopes;
  for (auto& [id, on] : placement.beside)
    on = track(tables, owner(Track::Of::beside_thread, scopes.thread[id]),
               Interval{scopes.start_ns[id], scopes.end_ns[id]}, placement);
  const TaskTable& tasks = tables.tasks;
  for (auto& [id, on] : placement.tasks)
    on = track(tables, {rank, Track::Of::stream, tasks.device[id], tasks.stream[id]},
               Interval{tasks.start_ns[id], tasks.end_ns[id]}, placement);
}

}  // namespace opscope
