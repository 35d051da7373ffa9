#include "analysis/devices.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace opscope {
namespace {

// The span is that of the selected tasks. Within it the others count too, or the time in which they ran would
// pass for idle.
DeviceUse measure(const Tables& tables, int32_t device, std::vector<TaskId>& ids) {
  const TaskTable& tasks = tables.tasks;
  std::stable_sort(ids.begin(), ids.end(),
                   [&](TaskId a, TaskId b) { return tasks.start_ns[a] < tasks.start_ns[b]; });
  DeviceUse use{.device = device};
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : ids) {
    if (tasks.excluded[id]) continue;
    ++use.tasks;
    span = {std::min(span.start_ns, tasks.start_ns[id]), std::max(span.end_ns, tasks.end_ns[id])};
  }
  if (use.tasks == 0) return use;
  for (const Device& described : tables.devices) {
    if (described.device == device) use.name = tables.strings[described.name];
  }

  std::array<std::vector<Interval>, 3> by_class;
  std::vector<Gap> gaps;
  int64_t busy_until_ns = span.start_ns;
  for (const TaskId id : ids) {
    if (tasks.end_ns[id] < span.start_ns || tasks.start_ns[id] > span.end_ns) continue;
    by_class[index_of(tasks.task_class[id])].push_back(
        {std::max(tasks.start_ns[id], span.start_ns), std::min(tasks.end_ns[id], span.end_ns)});
    if (tasks.start_ns[id] > busy_until_ns) {
      gaps.push_back({{busy_until_ns, tasks.start_ns[id]}, id});
      use.idle_ns += tasks.start_ns[id] - busy_until_ns;
    }
    busy_until_ns = std::max(busy_until_ns, tasks.end_ns[id]);
  }
  use.span_ns = span.end_ns - span.start_ns;
  use.busy_ns = use.span_ns - use.idle_ns;
  use.idle = explain_idle(tables, gaps);

  const auto covered = [&](TaskClass of) { return Coverage(std::move(by_class[index_of(of)])); };
  const Coverage compute = covered(TaskClass::compute);
  Coverage communication = covered(TaskClass::communication);
  use.compute_ns = compute.total_ns();
  use.memory_ns = covered(TaskClass::memory).total_ns();
  use.communication_ns = communication.total_ns();
  use.exposed_communication_ns = use.communication_ns - communication.remove(compute);
  return use;
}

}  // namespace

std::vector<DeviceUse> analyse_devices(const Tables& tables) {
  std::map<int32_t, std::vector<TaskId>> by_device;
  for (const TaskId id : tables.tasks.ids()) by_device[tables.tasks.device[id]].push_back(id);
  std::vector<DeviceUse> devices;
  devices.reserve(by_device.size());
  for (auto& [device, ids] : by_device) devices.push_back(measure(tables, device, ids));
  std::erase_if(devices, [](const DeviceUse& use) { return use.tasks == 0; });
  return devices;
}

}  // namespace opscope
