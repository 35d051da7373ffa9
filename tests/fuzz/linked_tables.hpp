#pragma once

#include <cmath>
#include <cstdlib>

#include "model/tables.hpp"

namespace opscope::test {

// Aborts unless every range lies in the tables' extent and every link leads to a row.
inline void require_linked(const Tables& tables) {
  bool sound = tables.start_ns > -kTimeLimitNs && tables.end_ns < kTimeLimitNs;
  const auto range = [&](int64_t start_ns, int64_t end_ns) {
    sound = sound && tables.start_ns <= start_ns && start_ns <= end_ns && end_ns <= tables.end_ns;
  };
  const auto link = [&](auto id, const auto& rows) {
    sound = sound && (id == decltype(id)::none || index_of(id) < rows.size());
  };
  for (const ScopeId id : tables.scopes.ids()) {
    const ScopeRow row = tables.scopes.row(id);
    range(row.start_ns, row.end_ns);
    sound = sound && (row.parent == ScopeId::none || row.parent < id) &&
            index_of(row.thread) < tables.threads.size() && index_of(row.shape) < tables.strings.size();
  }
  for (const TaskId id : tables.tasks.ids()) {
    const TaskRow row = tables.tasks.row(id);
    range(row.start_ns, row.end_ns);
    link(row.launch, tables.scopes);
    sound = sound && row.bytes >= kUnknown;
  }
  for (const StepRow& row : tables.steps) {
    range(row.start_ns, row.end_ns);
    if (row.device_times) range(row.device_times->start_ns, row.device_times->end_ns);
    link(row.thread, tables.threads);
  }
  for (const ScopeNode& row : tables.node_scopes) {
    link(row.scope, tables.scopes);
    link(row.node, tables.nodes);
  }
  for (const TaskNode& row : tables.node_tasks) {
    link(row.task, tables.tasks);
    link(row.node, tables.nodes);
  }
  for (const StageRow& row : tables.stages) link(row.thread, tables.threads);
  for (const Collective& row : tables.collectives) {
    link(row.task, tables.tasks);
    link(row.scope, tables.scopes);
  }
  for (const BackwardLink& row : tables.backward_links) {
    link(row.forward, tables.scopes);
    link(row.backward, tables.scopes);
  }
  for (const TaskCounter& row : tables.task_counters) {
    link(row.task, tables.tasks);
    sound = sound && std::isfinite(row.value);
  }
  for (const Allocation& row : tables.allocations) link(row.thread, tables.threads);
  if (!sound) std::abort();
}

}  // namespace opscope::test
