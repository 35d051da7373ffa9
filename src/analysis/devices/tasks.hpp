#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "analysis/durations.hpp"
#include "analysis/grouping.hpp"
#include "analysis/scopes/name_families.hpp"

namespace opscope {

struct TaskTotals {
  struct Counter {
    double sum = 0;
    uint64_t tasks = 0;
  };

  Durations durations;
  int64_t total_ns = 0;
  std::optional<int64_t> bytes;
  // Of the tasks that have both a size and a duration above 0.
  int64_t timed_bytes = 0;
  int64_t timed_ns = 0;
  std::map<std::string, Counter> counters;
  // Each part is zero unless all the row's kernels that have a geometry agree on it.
  std::optional<Geometry> geometry;
  bool shared_bytes_differ = false;

  std::optional<double> bytes_per_second() const;
  void add_geometry(const Geometry& other);
  void merge(const TaskTotals& other);
};

struct TasksResult {
  using Key = std::tuple<std::string, TaskClass,
                         std::string>;  // name, class, and the shape or what tells geometries apart

  std::map<Key, TaskTotals> rows;
  LargeFamilies families;

  void merge(TasksResult other) {
    merge_rows(rows, other.rows);
    families.fold(
        other.families, rows, [](auto& key) -> auto& { return std::get<0>(key); },
        std::mem_fn(&TaskTotals::merge));
  }
};

// Device tasks by name, or by name and shape. A task with no shape has that of the scope that it was captured
// under, or that launched it.
TasksResult analyse_tasks(const Tables& tables, GroupBy by);

}  // namespace opscope
