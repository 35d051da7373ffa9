#include "analysis/devices/devices.hpp"

#include <algorithm>
#include <cstring>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"
#include "analysis/steps/detail.hpp"

namespace opscope {
namespace {

// The time of the range, gaps aside, in which any task of the classes ran. `ids` are by start.
int64_t covered_ns(const TaskTable& tasks, std::span<const TaskId> ids,
                   std::initializer_list<TaskClass> classes, const Coverage& gaps, Interval range) {
  unsigned wanted = 0;
  for (const TaskClass one : classes) {
    if (std::memchr(tasks.task_class.data(), static_cast<int>(one), tasks.size()) != nullptr)
      wanted |= 1U << index_of(one);
  }
  if (wanted == 0) return 0;
  const bool has_gaps = !gaps.intervals().empty();
  int64_t until_ns = range.start_ns, time_ns = 0;
  for (const TaskId id : ids) {
    if ((wanted >> index_of(tasks.task_class[id]) & 1) == 0) continue;
    const int64_t start_ns = std::max(tasks.start_ns[id], until_ns);
    const int64_t end_ns = std::min(tasks.end_ns[id], range.end_ns);
    if (end_ns <= start_ns) continue;
    until_ns = end_ns;
    time_ns += end_ns - start_ns;
    if (has_gaps) [[unlikely]]
      time_ns -= gaps.within_ns({start_ns, end_ns});
  }
  return time_ns;
}

// Tasks that are not selected count too, or the time in which they ran would pass for idle. A gap is neither
// busy nor idle.
DeviceUse measure(const Tables& tables, const Coverage& gaps, IdleTime& idle, Interval range) {
  if (range.length_ns() <= 0) return {};
  const std::span<const TaskId> tasks = idle.tasks();
  const auto time_ns = [&](std::initializer_list<TaskClass> classes) {
    return covered_ns(tables.tasks, tasks, classes, gaps, range);
  };
  const int64_t compute_ns = time_ns({TaskClass::compute});
  const int64_t communication_ns = time_ns({TaskClass::communication});
  Coverage wanted({range});
  const int64_t span_ns = range.length_ns() - wanted.remove(gaps);
  IdleTime::Split split = idle.split(wanted);
  split.causes.host_scopes = idle.scopes_during(wanted);
  std::erase_if(split.causes.host_scopes,
                [](const auto& entry) { return entry.first.second == ScopeKind::runtime; });
  return {.span_ns = span_ns,
          .busy_ns = span_ns - split.idle_ns,
          .idle_ns = split.idle_ns,
          .compute_ns = compute_ns,
          .communication_ns = communication_ns,
          .memory_ns = time_ns({TaskClass::memory}),
          .exposed_communication_ns =
              communication_ns > 0 ? time_ns({TaskClass::compute, TaskClass::communication}) - compute_ns : 0,
          .idle = std::move(split.causes)};
}

DevicesResult::Stretches measure_device(const Tables& tables, const Coverage& gaps, IdleTime& idle) {
  const TaskTable& tasks = tables.tasks;
  const Window window = tables.window;
  uint64_t count = 0;
  bool has_tasks = false;
  Interval known{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : idle.tasks()) {
    if (tasks.excluded[id]) continue;
    known = {std::min(known.start_ns, tasks.start_ns[id]), std::max(known.end_ns, tasks.end_ns[id])};
    if (window.holds(tasks.start_ns[id])) [[likely]] {
      ++count;
    } else {
      has_tasks = has_tasks || window.touches({tasks.start_ns[id], tasks.end_ns[id]});
    }
  }
  DevicesResult::Stretches found{.has_tasks = has_tasks || count > 0};
  const bool has_earlier = window.start_ns != INT64_MIN;
  const bool has_later = window.end_ns != INT64_MAX;
  if (!found.has_tasks) {
    if (has_earlier && has_later) found.after = measure(tables, gaps, idle, {window.start_ns, window.end_ns});
    return found;
  }
  // Where the context shows tasks beyond the window, nothing is left to decide.
  const Interval span = window.clip(known);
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
