#pragma once

#include <string>
#include <vector>

#include "analysis/devices/idle.hpp"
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

  void merge(const DeviceUse& other);
};

// Of one rank.
struct DevicesResult {
  // What lies before and after a piece's tasks counts only if other pieces have tasks beyond it.
  struct Stretches {
    bool has_tasks = false;
    DeviceUse before, span, after;
  };

  std::map<int32_t, Stretches> devices;

  void merge(DevicesResult later);
  // Each device that has a task, in ascending order.
  std::vector<DeviceUse> uses() const;
};

// Overlapping tasks count once.
DevicesResult analyse_devices(const Tables& tables, IdleTimes& idle);

}  // namespace opscope
