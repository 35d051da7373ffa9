#pragma once

#include "analysis/devices/tasks.hpp"
#include "report/output.hpp"

namespace opscope {

// The most time first.
Table tasks_table(const TasksResult& tasks, GroupBy by);
// JSON and CSV always hold the hardware counters. Text lists them where `with_counters` asks.
std::string report_tasks(const TasksResult& tasks, GroupBy by, bool with_counters, const Quality& quality,
                         const Output& output);

}  // namespace opscope
