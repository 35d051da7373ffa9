#include "analysis/devices/tasks.hpp"
#include <bit>
#include "analysis/origins.hpp"

namespace opscope {
namespace {

StringId shape_of(const Tables& tables, TaskId task, OriginId origin) {
  if (tables.tasks.shape[task] != StringId::empty) return tables.tasks.shape[task];
  if (origin != OriginId::none) return tables.origins[origin].shape;
  ScopeId scope = tables.tasks.launch[task];
  while (scope != ScopeId::none && tables.scopes.kind[scope] == ScopeKind::runtime) {
    scope = tables.scopes.parent[scope];
  }
  return scope == ScopeId::none ? StringId::empty : tables.scopes.shape[scope];
}

std::string key_text(const Geometry& geometry) {
  std::string text;
  for (const uint32_t number : std::bit_cast<std::array<uint32_t, 8>>(geometry))
    text += std::to_string(number) + ' ';
  return text;
}

void add_bytes(std::optional<int64_t>& sum, int64_t bytes) {
  sum = sum.value_or(0);
  accumulate(*sum, bytes);
}

// By name, those of known groups that move no bytes. Gives the first row that it leaves.
[[gnu::noinline, gnu::flatten]] size_t add_plain_tasks(const Tables& tables, size_t row,
                                                       const Column<TaskId, GeometryId>& geometries,
                                                       const GroupIndex& index,
                                                       std::span<TaskTotals> groups) {
  const TaskTable& tasks = tables.tasks;
  const Window window = tables.window;
  const GeometryId* const geometry = geometries.empty() ? nullptr : geometries.data();
  for (const size_t end = tasks.size(); row < end; ++row) {
    const int64_t start_ns = tasks.start_ns.data()[row];
    if (tasks.excluded.data()[row] != 0 || !window.holds(start_ns)) continue;
    const uint32_t* const group = index.last_of(
        {.name = tasks.name.data()[row], .tag = static_cast<uint8_t>(tasks.task_class.data()[row])});
    if (group == nullptr || tasks.bytes.data()[row] >= 0) break;
    TaskTotals& totals = groups[*group];
    const int64_t duration_ns = tasks.end_ns.data()[row] - start_ns;
    accumulate(totals.total_ns, duration_ns);
    totals.durations.add(duration_ns);
    if (geometry != nullptr && geometry[row] != GeometryId::none)
      totals.add_geometry(tables.geometries[geometry[row]]);
  }
  return row;
}

}  // namespace

std::optional<double> TaskTotals::bytes_per_second() const {
  if (timed_ns == 0) return std::nullopt;
  return static_cast<double>(timed_bytes) * 1e9 / static_cast<double>(timed_ns);
}

void TaskTotals::add_geometry(const Geometry& other) {
  if (!geometry) geometry = other;
  if (geometry->grid != other.grid) geometry->grid = {};
  if (geometry->block != other.block) geometry->block = {};
  if (geometry->registers != other.registers) geometry->registers = 0;
  shared_bytes_differ = shared_bytes_differ || geometry->shared_bytes != other.shared_bytes;
}

void TaskTotals::merge(const TaskTotals& other) {
  durations.merge(other.durations);
  accumulate(total_ns, other.total_ns);
  if (other.bytes) add_bytes(bytes, *other.bytes);
  accumulate(timed_bytes, other.timed_bytes);
  accumulate(timed_ns, other.timed_ns);
  if (other.geometry) add_geometry(*other.geometry);
  shared_bytes_differ = shared_bytes_differ || other.shared_bytes_differ;
  for (const auto& [name, counter] : other.counters) {
    counters[name].sum += counter.sum;
    counters[name].tasks += counter.tasks;
  }
}

TasksResult analyse_tasks(const Tables& tables, GroupBy by) {
  const TaskTable& tasks = tables.tasks;
  GroupIndex index(tables.strings.size());
  std::vector<TaskTotals> groups;
  Column<TaskId, uint32_t> group_of(tables.task_counters.empty() ? 0 : tasks.size());
  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  Column<TaskId, GeometryId> geometries(tables.task_geometries.empty() ? 0 : tasks.size(), GeometryId::none);
  for (const auto& [task, geometry] : tables.task_geometries) geometries[task] = geometry;
  const bool is_plain = by == GroupBy::name && group_of.empty();
  for (size_t row = 0; row < tasks.size(); ++row) {
    if (is_plain) row = add_plain_tasks(tables, row, geometries, index, groups);
    const auto id = static_cast<TaskId>(row);
    if (row == tasks.size() || tasks.excluded[id] || !starts_here(tables, id)) continue;
    const GeometryId geometry = geometries.empty() ? GeometryId::none : geometries[id];
    // A geometry's row stands in the key where a shape would.
    const StringId detail = by == GroupBy::shape
                                ? shape_of(tables, id, origins.empty() ? OriginId::none : origins[id])
                            : by == GroupBy::geometry ? static_cast<StringId>(geometry)
                                                      : StringId::empty;
    const uint32_t group = index[{tasks.name[id], detail, static_cast<uint8_t>(tasks.task_class[id])}];
    if (!group_of.empty()) group_of[id] = group;
    if (group == groups.size()) groups.emplace_back();
    TaskTotals& totals = groups[group];
    const int64_t duration_ns = tasks.duration_ns(id);
    totals.durations.add(duration_ns);
    accumulate(totals.total_ns, duration_ns);
    if (geometry != GeometryId::none) totals.add_geometry(tables.geometries[geometry]);
    if (tasks.bytes[id] < 0) continue;
    add_bytes(totals.bytes, tasks.bytes[id]);
    if (duration_ns == 0) continue;
    accumulate(totals.timed_bytes, tasks.bytes[id]);
    accumulate(totals.timed_ns, duration_ns);
  }
  for (const TaskCounter& sample : tables.task_counters) {
    if (tasks.excluded[sample.task] || !starts_here(tables, sample.task)) continue;
    auto& counter = groups[group_of[sample.task]].counters[std::string(tables.strings[sample.name])];
    counter.sum += sample.value;
    ++counter.tasks;
  }
  TasksResult result;
  for (size_t group = 0; group < groups.size(); ++group) {
    const GroupIndex::Key& key = index.keys()[group];
    const std::string detail = by != GroupBy::geometry
                                   ? std::string(tables.strings[key.shape])
                                   : key_text(groups[group].geometry.value_or(Geometry{}));
    const auto [row, added] = result.rows.try_emplace(
        {std::string(tables.strings[key.name]), static_cast<TaskClass>(key.tag), detail},
        std::move(groups[group]));
    if (!added) row->second.merge(groups[group]);
  }
  return result;
}

}  // namespace opscope
