#include "analysis/devices/devices.hpp"

#include <algorithm>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"
#include "analysis/steps/detail.hpp"

namespace opscope {
namespace {

// Tasks that are not selected count too, or the time in which they ran would pass for idle. A gap is neither
// busy nor idle.
DeviceUse measure(const Tables& tables, const Coverage& gaps, IdleTime& idle, Interval range) {
  if (range.length_ns() <= 0) return {};
  // The time that ranges cover, given in the order of their starts.
  struct Covered {
    const Coverage* gaps;  // null if there are none
    int64_t until_ns, time_ns = 0;

    void add(int64_t start_ns, int64_t end_ns) {
      start_ns = std::max(start_ns, until_ns);
      until_ns = std::max(end_ns, until_ns);
      time_ns += std::max(start_ns, until_ns) - start_ns;
      if (gaps != nullptr && start_ns < until_ns) [[unlikely]]
        time_ns -= gaps->within_ns({start_ns, until_ns});
    }
  };
  const TaskTable& tasks = tables.tasks;
  Covered compute{gaps.intervals().empty() ? nullptr : &gaps, range.start_ns};
  Covered communication = compute, either = compute, memory = compute;
  for (const TaskId id : idle.tasks()) {
    const int64_t start_ns = tasks.start_ns[id], end_ns = std::min(tasks.end_ns[id], range.end_ns);
    if (tasks.task_class[id] == TaskClass::compute) compute.add(start_ns, end_ns);
    if (tasks.task_class[id] == TaskClass::communication) communication.add(start_ns, end_ns);
    tasks.task_class[id] == TaskClass::memory ? memory.add(start_ns, end_ns) : either.add(start_ns, end_ns);
  }
  Coverage wanted({range});
  const int64_t span_ns = range.length_ns() - wanted.remove(gaps);
  IdleTime::Split split = idle.split(wanted);
  split.causes.host_scopes = idle.scopes_during(wanted);
  return {.span_ns = span_ns,
          .busy_ns = span_ns - split.idle_ns,
          .idle_ns = split.idle_ns,
          .compute_ns = compute.time_ns,
          .communication_ns = communication.time_ns,
          .memory_ns = memory.time_ns,
          .exposed_communication_ns = either.time_ns - compute.time_ns,
          .idle = std::move(split.causes)};
}

DevicesResult::Stretches measure_device(const Tables& tables, const Coverage& gaps, IdleTime& idle) {
  const TaskTable& tasks = tables.tasks;
  const Window window = tables.window;
  uint64_t count = 0;
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  Interval known{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : idle.tasks()) {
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
    if (has_earlier && has_later) found.after = measure(tables, gaps, idle, {window.start_ns, window.end_ns});
    return found;
  }
  // Where the context shows tasks beyond the window, nothing is left to decide.
  span = window.clip(known);
  found.span = measure(tables, gaps, idle, span);
  found.span.tasks = count;
  if (has_earlier) found.before = measure(tables, gaps, idle, {window.start_ns, span.start_ns});
  if (has_later) found.after = measure(tables, gaps, idle, {span.end_ns, window.end_ns});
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

DevicesResult analyse_devices(const Tables& tables, IdleTimes& idle) {
  DevicesResult result;
  if (!tables.has_device()) return result;
  const Coverage gaps = unseen_device_time(tables);
  for (auto& [device, of_device] : idle.by_device()) {
    DeviceUse& use = (result.devices[device] = measure_device(tables, gaps, of_device)).span;
    use.device = device;
    for (const Device& described : tables.devices) {
      if (described.device == device) use.name = tables.strings[described.name];
    }
  }
  return result;
}

}  // namespace opscope
