#include "questions/ops/nodes.hpp"

#include "analysis/origins.hpp"
#include "analysis/self_time.hpp"

namespace opscope {

void NodeTotals::merge(const NodeTotals& other) {
  runs.merge(other.runs);
  tasks += other.tasks;
  accumulate(total_ns, other.total_ns);
  accumulate(self_ns, other.self_ns);
  accumulate(device_ns, other.device_ns);
}

void NodesResult::merge(NodesResult other) {
  merge_rows(rows, other.rows);
  accumulate(device_ns, other.device_ns);
  accumulate(nodeless_device_ns, other.nodeless_device_ns);
}

NodesResult analyse_nodes(const Tables& tables) {
  NodesResult result;
  const TaskTable& tasks = tables.tasks;
  Column<NodeId, NodeTotals> totals(tables.nodes.size());
  Column<NodeId, std::optional<int64_t>> run_ns(tables.nodes.size());
  Column<TaskId, uint8_t> has_node(tasks.size());
  Column<NodeId, uint8_t> has_tasks(tables.nodes.size());
  for (const auto& [task, node, begins_run] : tables.node_tasks) {
    has_node[task] = 1;
    if (tasks.excluded[task]) continue;
    // A run counts, whole, where its first task starts.
    if (!std::exchange(has_tasks[node], 1) || begins_run) {
      if (run_ns[node]) totals[node].runs.add(*run_ns[node]);
      run_ns[node] = starts_here(tables, task) ? std::optional<int64_t>(0) : std::nullopt;
    }
    if (run_ns[node]) accumulate(*run_ns[node], tasks.duration_ns(task));
    if (!starts_here(tables, task)) continue;
    accumulate(totals[node].device_ns, tasks.duration_ns(task));
    ++totals[node].tasks;
  }
  for (const TaskId task : tasks.ids()) {
    if (tasks.excluded[task] || !starts_here(tables, task)) continue;
    accumulate(result.device_ns, tasks.duration_ns(task));
    if (!has_node[task]) accumulate(result.nodeless_device_ns, tasks.duration_ns(task));
  }

  const ScopeTable& scopes = tables.scopes;
  const SelfTimes self_ns = self_times(tables);
  for (const auto& [scope, node] : tables.node_scopes) {
    if (scopes.flags[scope].excluded || scopes.flags[scope].unfinished) continue;
    accumulate(totals[node].self_ns, self_ns[scope]);
    if (!starts_here(tables, scope)) continue;
    accumulate(totals[node].total_ns, scopes.duration_ns(scope));
    if (!has_tasks[node]) totals[node].runs.add(scopes.duration_ns(scope));
  }

  for (const NodeId id : tables.nodes.ids()) {
    NodeTotals& of_node = totals[id];
    if (run_ns[id]) of_node.runs.add(*run_ns[id]);
    if (of_node.runs.count() == 0 && of_node.tasks == 0 && of_node.self_ns == 0) continue;
    const Node& node = tables.nodes[id];
    const StringPool& text = tables.strings;
    of_node.type = text[node.type];
    of_node.outputs = text[node.outputs];
    of_node.layouts = text[node.layouts];
    of_node.output_layouts = text[node.output_layouts];
    of_node.block_count = node.block_count;
    const NodesResult::Key key(text[node.graph], node.index, text[node.name], text[node.shape]);
    if (const auto [row, added] = result.rows.try_emplace(key, of_node); !added) row->second.merge(of_node);
  }
  return result;
}

}  // namespace opscope
