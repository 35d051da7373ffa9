#pragma once

#include <string>

#include "import/csv/table.hpp"
#include "model/builder.hpp"

namespace opscope::ascend {

// kernel_details.csv and op_summary*.csv: a row for each kernel and collective.
bool is_task_table(const csv::Header& header);

// Adds one recording's tables to the tasks that its timelines gave, if any.
class TaskTables {
 public:
  explicit TaskTables(TablesBuilder& builder)
      : builder_(builder),
        timeline_tasks_(builder.tables().tasks.size()),
        timeline_is_whole_(builder.quality().complete) {}

  // A row that repeats a task gives it a shape and counters; another becomes a task, on `device` unless it
  // names its own. Throws Error, and adds nothing, if no row has a usable time.
  void add(const std::string& name, csv::Table& table, int32_t device);

  // Adds l2_cache.csv, which lists the same tasks without their times.
  void add_cache_rates(csv::Table& table);

  // Makes steps of the rows' step numbers, if the timelines marked none.
  void finish();

  bool names_devices() const { return names_devices_; }

 private:
  struct Row;
  struct Rows;

  Rows read_rows(const std::string& name, csv::Table& table, int32_t device);
  std::vector<TaskId> match(const Rows& rows) const;
  void describe(TaskId task, const Row& row, const Rows& rows);

  TablesBuilder& builder_;
  size_t timeline_tasks_;
  bool timeline_is_whole_;
  bool names_devices_ = false;
  std::vector<bool> described_;
  std::map<std::pair<StringId, int64_t>, StepRow> steps_;
  std::multimap<std::pair<int64_t, int64_t>, TaskId> by_stream_and_id_;
};

bool is_cache_table(const csv::Header& header);

}  // namespace opscope::ascend
