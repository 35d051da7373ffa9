#include "import/native/decode/collective_rows.hpp"

#include <algorithm>
#include <map>

#include "model/scans.hpp"

namespace opscope {
namespace {

std::map<ScopeId, Collective> described_scopes(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  std::map<ScopeId, Collective> rows;
  for (const Argument& argument : tables.arguments) {
    if (scopes.kind[argument.scope] != ScopeKind::communication) continue;
    Collective& row = rows[argument.scope];
    row.scope = argument.scope;
    row.name = scopes.name[row.scope];
    row.is_queued = !scopes.flags[row.scope].asynchronous;
    const std::string_view key = tables.strings[argument.key];
    if (key == "group") row.group = argument.text;
    if (argument.type != Argument::Type::integer || argument.integer < 0) continue;
    if (key == "sequence") row.sequence = argument.integer;
    if (key == "bytes") row.bytes = argument.integer;
    if (key == "group_size")
      row.group_size = static_cast<int32_t>(std::min<int64_t>(argument.integer, INT32_MAX));
  }
  std::erase_if(rows, [](const auto& entry) { return entry.second.sequence == kUnknown; });
  return rows;
}

void add_backend_scopes(Tables& tables) {
  for (const ScopeId id : scopes_of_kind(tables.scopes, ScopeKind::communication)) {
    const std::string_view name = tables.strings[tables.scopes.name[id]];
    if (name.starts_with("gloo:") || name.starts_with("mpi:")) {
      tables.collectives.push_back(
          {.scope = id, .name = tables.strings.intern(name.substr(name.find(':') + 1))});
    }
  }
}

}  // namespace

void add_collective_rows(Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  std::map<ScopeId, Collective> described = described_scopes(tables);
  // So far there is a row for each communication task. Of a collective's several tasks, the longest is the
  // one that waited.
  std::erase_if(tables.collectives, [&](const Collective& of_task) {
    for (ScopeId scope = tables.tasks.launch[of_task.task]; scope != ScopeId::none;
         scope = scopes.parent[scope]) {
      const auto found = described.find(scope);
      if (found == described.end()) continue;
      TaskId& task = found->second.task;
      if (task == TaskId::none || tables.tasks.duration_ns(of_task.task) > tables.tasks.duration_ns(task))
        task = of_task.task;
      return true;
    }
    return false;
  });
  for (const auto& [scope, row] : described) {
    if (row.task != TaskId::none && tables.tasks.bytes[row.task] == kUnknown)
      tables.tasks.bytes[row.task] = row.bytes;
    tables.collectives.push_back(row);
  }
  if (described.empty()) add_backend_scopes(tables);
  std::ranges::stable_sort(tables.collectives, {}, [&](const Collective& row) {
    return row.task != TaskId::none ? tables.tasks.start_ns[row.task] : scopes.start_ns[row.scope];
  });
}

}  // namespace opscope
