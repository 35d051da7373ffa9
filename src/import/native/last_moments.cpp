#include "import/native/last_moments.hpp"

#include "model/nesting.hpp"

namespace opscope {
namespace {

std::vector<ScopeId> past_scopes(const Tables& tables, size_t most_kept) {
  const ScopeTable& scopes = tables.scopes;
  if (scopes.size() <= most_kept) return {};
  std::vector<int64_t> ends_ns(scopes.end_ns.begin(), scopes.end_ns.end());
  const auto since_ns = ends_ns.end() - static_cast<ptrdiff_t>(most_kept);
  std::ranges::nth_element(ends_ns, since_ns);
  Column<ScopeId, uint8_t> is_kept(scopes.size());
  const auto keep = [&](ScopeId id) {
    while (id != ScopeId::none && std::exchange(is_kept[id], 1) == 0) id = scopes.parent[id];
  };
  Column<ThreadId, ScopeId> last_waits(tables.threads.size(), ScopeId::none);
  for (const ScopeId id : scopes.ids()) {
    if (scopes.flags[id].unfinished || scopes.end_ns[id] >= *since_ns) keep(id);
    if (scopes.flags[id].synchronizes && !scopes.flags[id].unfinished) last_waits[scopes.thread[id]] = id;
  }
  std::ranges::for_each(last_waits, keep);
  for (const PendingLaunch& launch : tables.pending_launches) keep(launch.scope);
  std::vector<ScopeId> past;
  for (const ScopeId id : scopes.ids()) {
    if (is_kept[id] == 0) past.push_back(id);
  }
  return past;
}

}  // namespace

void keep_last_moments(Tables& tables, size_t most_events) {
  if (tables.scopes.size() + tables.tasks.size() + tables.allocations.size() + tables.data.size() <=
      most_events)
    return;
  const auto clear = [](auto&... all) { ((all = std::remove_reference_t<decltype(all)>()), ...); };
  tables.has_other_tasks = tables.has_device();
  clear(tables.tasks, tables.task_counters, tables.task_geometries, tables.task_origins, tables.submissions,
        tables.node_tasks, tables.node_scopes, tables.arguments, tables.backward_links,
        tables.backward_layers, tables.allocations, tables.data);
  remove_scopes(tables, past_scopes(tables, most_events));
  std::erase_if(tables.collectives, [](const Collective& row) { return row.scope == ScopeId::none; });
  tables.collectives.shrink_to_fit();
  for (Collective& row : tables.collectives) row.task = TaskId::none;
}

}  // namespace opscope
