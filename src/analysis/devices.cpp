#include "analysis/devices.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace opscope {
namespace {

DeviceUse measure(const Tables& tables, int32_t device, std::vector<TaskId>& ids) {
  const TaskTable& tasks = tables.tasks;
  std::stable_sort(ids.begin(), ids.end(),
                   [&](TaskId a, TaskId b) { return tasks.start_ns[a] < tasks.start_ns[b]; });
  DeviceUse use{.device = device, .tasks = ids.size()};
  for (const Device& described : tables.devices) {
    if (described.device == device) use.name = tables.strings[described.name];
  }

  std::array<std::vector<Interval>, 3> by_class;
  std::vector<Gap> gaps;
  const int64_t first_ns = tasks.start_ns[ids.front()];
  int64_t busy_until_ns = first_ns;
  for (const TaskId id : ids) {
    by_class[index_of(tasks.task_class[id])].push_back({tasks.start_ns[id], tasks.end_ns[id]});
    if (tasks.start_ns[id] > busy_until_ns) {
      gaps.push_back({{busy_until_ns, tasks.start_ns[id]}, id});
      use.idle_ns += tasks.start_ns[id] - busy_until_ns;
    }
    busy_until_ns = std::max(busy_until_ns, tasks.end_ns[id]);
  }
  use.span_ns = busy_until_ns - first_ns;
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
  for (const TaskId id : tables.tasks.ids()) {
    if (!tables.tasks.excluded[id]) by_device[tables.tasks.device[id]].push_back(id);
  }
  std::vector<DeviceUse> devices;
  devices.reserve(by_device.size());
  for (auto& [device, ids] : by_device) devices.push_back(measure(tables, device, ids));
  return devices;
}

}  // namespace opscope
