#pragma once

#include <string>
#include <vector>

#include "analysis/devices.hpp"
#include "analysis/ops.hpp"
#include "analysis/steps.hpp"
#include "analysis/tasks.hpp"

namespace opscope {

struct Finding {
  std::string id;
  std::string message;
  int64_t cost_ns = 0;
};

struct RankSummary {
  int32_t rank = 0;
  uint64_t steps = 0;  // finished, warm-up included
  std::vector<StepStatistics> labels;
  std::vector<DeviceUse> devices;
};

struct Summary {
  std::string producer;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::vector<RankSummary> ranks;
  std::vector<Finding> findings;  // costliest first

  // Over all ranks.
  StepsResult steps;
  OpsResult ops;
  TasksResult tasks;
  bool ops_follow_warmup = false;  // so that start-up does not hide what a step does
};

Summary summarise(const Trace& trace);

}  // namespace opscope
