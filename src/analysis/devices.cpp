#include "analysis/devices.hpp"

#include <algorithm>
#include <array>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"

namespace opscope {
namespace {

// Tasks that are not selected count too, or the time in which they ran would pass for idle.
DeviceUse measure(const Tables& tables, std::span<const TaskId> ids, std::span<const Gap> gaps,
                  Interval range) {
  if (range.length_ns() <= 0) return {};
  const TaskTable& tasks = tables.tasks;
  const Window span{range.start_ns, range.end_ns};
  std::array<std::vector<Interval>, 3> by_class;
  for (const TaskId id : ids)
    by_class[index_of(tasks.task_class[id])].push_back(span.clip({tasks.start_ns[id], tasks.end_ns[id]}));
  DeviceUse use{.span_ns = range.length_ns()};
  for (const Gap& gap : gaps) use.idle_ns += span.clip(gap.range).length_ns();
  use.busy_ns = use.span_ns - use.idle_ns;
  use.idle = IdleTime(tables, gaps, Coverage({range})).causes();

  const auto covered = [&](TaskClass of) { return Coverage(std::move(by_class[index_of(of)])); };
  const Coverage compute = covered(TaskClass::compute);
  Coverage communication = covered(TaskClass::communication);
  use.compute_ns = compute.total_ns();
  use.memory_ns = covered(TaskClass::memory).total_ns();
  use.communication_ns = communication.total_ns();
  use.exposed_communication_ns = use.communication_ns - communication.remove(compute);
  return use;
}

DevicesResult::Stretches measure_device(const Tables& tables, std::vector<TaskId>& ids) {
  const TaskTable& tasks = tables.tasks;
  const Window window = tables.window;
  const std::vector<Gap> gaps = gaps_between(tables, ids);
  uint64_t count = 0;
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  Interval known{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : ids) {
    if (tasks.excluded[id]) continue;
    known = {std::min(known.start_ns, tasks.start_ns[id]), std::max(known.end_ns, tasks.end_ns[id])};
    if (!window.touches({tasks.start_ns[id], tasks.end_ns[id]})) continue;
    count += starts_here(tables, id) ? 1 : 0;
    span = {std::min(span.start_ns, tasks.start_ns[id]), std::max(span.end_ns, tasks.end_ns[id])};
  }
  DevicesResult::Stretches found{.has_tasks = span.start_ns <= span.end_ns};
  const bool has_earlier = window.start_ns != INT64_MIN;
  const bool has_later = window.end_ns != INT64_MAX;
  if (!found.has_tasks) {
    if (has_earlier && has_later) found.after = measure(tables, ids, gaps, {window.start_ns, window.end_ns});
    return found;
  }
  // Where the context shows tasks beyond the window, nothing is left to decide.
  span = window.clip(known);
  found.span = measure(tables, ids, gaps, span);
  found.span.tasks = count;
  if (has_earlier) found.before = measure(tables, ids, gaps, {window.start_ns, span.start_ns});
  if (has_later) found.after = measure(tables, ids, gaps, {span.end_ns, window.end_ns});
  return found;
}

}  // namespace

void DeviceUse::merge(const DeviceUse& other) {
  tasks += other.tasks;
  for (const auto field :
       {&DeviceUse::span_ns, &DeviceUse::busy_ns, &DeviceUse::idle_ns, &DeviceUse::compute_ns,
        &DeviceUse::communication_ns, &DeviceUse::memory_ns, &DeviceUse::exposed_communication_ns})
    accumulate(this->*field, other.*field);
  idle.merge(other.idle);
}

void DevicesResult::merge(DevicesResult later) {
  devices.merge(later.devices);
  for (auto& [device, next] : later.devices) {
    Stretches& known = devices[device];
    if (!known.has_tasks) {
      known = std::move(next);
    } else if (!next.has_tasks) {
      known.after.merge(next.after);
    } else {
      for (const DeviceUse* more : {&known.after, &next.before, &next.span}) known.span.merge(*more);
      known.after = std::move(next.after);
    }
  }
}

std::vector<DeviceUse> DevicesResult::uses() const {
  std::vector<DeviceUse> all;
  for (const auto& [device, stretches] : devices) {
    if (stretches.span.tasks > 0) all.push_back(stretches.span);
  }
  return all;
}

DevicesResult analyse_devices(const Tables& tables) {
  std::map<int32_t, std::vector<TaskId>> by_device;
  auto last = by_device.end();
  for (const TaskId id : tables.tasks.ids()) {
    if (last == by_device.end() || last->first != tables.tasks.device[id])
      last = by_device.try_emplace(tables.tasks.device[id]).first;
    last->second.push_back(id);
  }
  DevicesResult result;
  for (auto& [device, ids] : by_device) {
    DeviceUse& use = (result.devices[device] = measure_device(tables, ids)).span;
    use.device = device;
    for (const Device& described : tables.devices) {
      if (described.device == device) use.name = tables.strings[described.name];
    }
  }
  return result;
}

}  // namespace opscope
