#pragma once

#include "model/tables.hpp"

namespace opscope {

// For each task, the scope that it was captured under, or `none`. Empty if no task has one.
inline Column<TaskId, OriginId> origins_by_task(const Tables& tables) {
  Column<TaskId, OriginId> origins(tables.task_origins.empty() ? 0 : tables.tasks.size(), OriginId::none);
  for (const auto& [task, origin] : tables.task_origins) origins[task] = origin;
  return origins;
}

inline bool starts_here(const Tables& tables, TaskId task) {
  return tables.window.holds(tables.tasks.start_ns[task]);
}
inline bool starts_here(const Tables& tables, ScopeId scope) {
  return tables.window.holds(tables.scopes.start_ns[scope]);
}

// Whether a task counts under the scopes around its launch. It goes with the launch, whenever it ran.
inline bool is_selected(const Tables& tables, TaskId task) {
  if (!starts_here(tables, task)) return false;
  const ScopeId launch = tables.tasks.launch[task];
  return launch != ScopeId::none ? !tables.scopes.flags[launch].excluded : tables.tasks.excluded[task] == 0;
}

}  // namespace opscope
