#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/builder.hpp"

// What Ascend's timelines and tables have in common.
namespace opscope::ascend {

// Whether a task type is that of a kernel.
bool runs_on_cores(std::string_view type);

// Nothing for a wait, an event record or another order to the scheduler. `type` may be empty.
std::optional<TaskClass> classify_task(std::string_view type, std::string_view name);

// Takes sizes such as "32,64;64;" and types such as "FLOAT;FLOAT;Scalar".
StringId intern_shape(std::string_view sizes, std::string_view types, TablesBuilder& builder);

struct CollectiveName {
  std::string_view name;
  std::string_view group;
  int64_t sequence = kUnknown;
};

// "hcom_allReduce__586_2_1" is number 2 of group 586. A name of another form stays whole.
CollectiveName parse_collective_name(std::string_view name);

// Adds the task and its row of the collectives, under its name without the group and number.
TaskId add_collective(TaskRow row, TablesBuilder& builder);

// HCCL numbers a group's sends and receives along with its collectives, and not all members take part in
// those.
void leave_out_point_to_point(Tables& tables);

// When each device had a collective running.
class CollectiveTimes {
 public:
  explicit CollectiveTimes(std::vector<TaskRow> collectives);
  bool overlaps(const TaskRow& task) const;

 private:
  std::vector<TaskRow> rows_;  // by device and start; each end is the latest so far
};

}  // namespace opscope::ascend
