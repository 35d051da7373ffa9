#pragma once

#include <string>
#include <vector>

#include "analysis/idle.hpp"
#include "model/tables.hpp"

namespace opscope {

struct DeviceUse {
  int32_t device = 0;
  std::string name;
  uint64_t tasks = 0;
  int64_t span_ns = 0;  // from the first task's start to the last task's end
  int64_t busy_ns = 0;
  int64_t idle_ns = 0;
  int64_t compute_ns = 0;
  int64_t communication_ns = 0;
  int64_t memory_ns = 0;
  int64_t exposed_communication_ns = 0;  // not covered by any compute task
  IdleCauses idle;
};

// Each device that has a task, in ascending order. Overlapping tasks count once.
std::vector<DeviceUse> analyse_devices(const Tables& tables);

}  // namespace opscope
