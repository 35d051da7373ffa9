#include "import/ascend_db/npu_links.hpp"

#include "import/ascend/scope_index.hpp"

namespace opscope::ascend_db {

void NpuLinks::add(End end, int64_t connection, ScopeId scope, Tables& tables) {
  if (end == End::cann_call) calls_[connection] = scope;
  if (end == End::enqueue) enqueues_[connection] = scope;
  if (end == End::dequeue) dequeues_[scope] = connection;
  if (end == End::task_source) sources_[connection] = scope;
  if (end != End::pass) return;
  const auto [other, is_first] = passes_.try_emplace(connection, scope);
  if (is_first) return;
  const bool is_later = tables.scopes.start_ns[scope] >= tables.scopes.start_ns[other->second];
  tables.backward_links.push_back(is_later ? BackwardLink{other->second, scope}
                                           : BackwardLink{scope, other->second});
}

void NpuLinks::finish(Tables& tables) const {
  const ScopeTable& scopes = tables.scopes;
  const ascend::ScopeIndex index(scopes);
  const auto scope_at = [](const std::unordered_map<int64_t, ScopeId>& ends, int64_t connection) {
    const auto found = ends.find(connection);
    return found != ends.end() ? found->second : ScopeId::none;
  };
  for (const auto& [connection, task] : tasks_) {
    const ScopeId call = scope_at(calls_, connection), source = scope_at(sources_, connection);
    ScopeId& launch = tables.tasks.launch[task] = source;
    if (call == ScopeId::none) continue;
    const ThreadId thread = scopes.thread[call];
    tables.submissions.push_back({scopes.end_ns[call], thread, task});
    const ScopeId dequeue =
        index.find(thread, scopes.start_ns[call], [&](ScopeId id) { return dequeues_.contains(id); });
    const ScopeId enqueue =
        dequeue != ScopeId::none ? scope_at(enqueues_, dequeues_.at(dequeue)) : ScopeId::none;
    if (enqueue != ScopeId::none) {
      launch = enqueue;
    } else if (source == ScopeId::none || scopes.thread[source] == thread) {
      launch = call;
    }
  }
}

}  // namespace opscope::ascend_db
