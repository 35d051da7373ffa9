#include "analysis/tasks.hpp"

namespace opscope {
namespace {

StringId shape_of(const Tables& tables, TaskId task) {
  if (tables.tasks.shape[task] != StringId::empty) return tables.tasks.shape[task];
  ScopeId scope = tables.tasks.launch[task];
  while (scope != ScopeId::none && tables.scopes.kind[scope] == ScopeKind::runtime) {
    scope = tables.scopes.parent[scope];
  }
  return scope == ScopeId::none ? StringId::empty : tables.scopes.shape[scope];
}

void add_bytes(std::optional<int64_t>& sum, int64_t bytes) {
  sum = sum.value_or(0);
  accumulate(*sum, bytes);
}

}  // namespace

std::optional<double> TaskTotals::bytes_per_second() const {
  if (timed_ns == 0) return std::nullopt;
  return static_cast<double>(timed_bytes) * 1e9 / static_cast<double>(timed_ns);
}

void TaskTotals::merge(const TaskTotals& other) {
  durations.merge(other.durations);
  accumulate(total_ns, other.total_ns);
  if (other.bytes) add_bytes(bytes, *other.bytes);
  accumulate(timed_bytes, other.timed_bytes);
  accumulate(timed_ns, other.timed_ns);
  for (const auto& [name, counter] : other.counters) {
    counters[name].sum += counter.sum;
    counters[name].tasks += counter.tasks;
  }
}

TasksResult analyse_tasks(const Tables& tables, GroupBy by) {
  const TaskTable& tasks = tables.tasks;
  GroupIndex index(tables.strings.size());
  std::vector<TaskTotals> groups;
  Column<TaskId, uint32_t> group_of(tasks.size());
  for (const TaskId id : tasks.ids()) {
    if (tasks.excluded[id]) continue;
    group_of[id] = index[{tasks.name[id], by == GroupBy::shape ? shape_of(tables, id) : StringId::empty,
                          static_cast<uint8_t>(tasks.task_class[id])}];
    groups.resize(index.keys().size());
    TaskTotals& totals = groups[group_of[id]];
    const int64_t duration_ns = tasks.duration_ns(id);
    totals.durations.add(duration_ns);
    accumulate(totals.total_ns, duration_ns);
    if (tasks.bytes[id] < 0) continue;
    add_bytes(totals.bytes, tasks.bytes[id]);
    if (duration_ns == 0) continue;
    accumulate(totals.timed_bytes, tasks.bytes[id]);
    accumulate(totals.timed_ns, duration_ns);
  }
  for (const TaskCounter& sample : tables.task_counters) {
    if (tasks.excluded[sample.task]) continue;
    auto& counter = groups[group_of[sample.task]].counters[std::string(tables.strings[sample.name])];
    counter.sum += sample.value;
    ++counter.tasks;
  }
  TasksResult result;
  for (size_t group = 0; group < groups.size(); ++group) {
    const GroupIndex::Key& key = index.keys()[group];
    result.rows.emplace(TasksResult::Key(tables.strings[key.name], static_cast<TaskClass>(key.tag),
                                         tables.strings[key.shape]),
                        std::move(groups[group]));
  }
  return result;
}

}  // namespace opscope
