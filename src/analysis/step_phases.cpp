#include "analysis/step_phases.hpp"

#include <algorithm>

namespace opscope {

StepContents::StepContents(const Tables& tables) : tables_(tables) {
  const TaskTable& tasks = tables.tasks;
  const ScopeTable& scopes = tables.scopes;
  const auto add_node = [&](NodeId id, Interval range) {
    const Node& node = tables.nodes[id];
    nodes_.push_back({range, node.name, node.forward_start, node.backward_end});
  };
  Column<NodeId, uint8_t> has_tasks(tables.nodes.size());
  for (const TaskNode& row : tables.node_tasks) {
    has_tasks[row.node] = 1;
    add_node(row.node, {tasks.start_ns[row.task], tasks.end_ns[row.task]});
  }
  for (const auto& [scope, node] : tables.node_scopes) {
    if (!has_tasks[node]) add_node(node, {scopes.start_ns[scope], scopes.end_ns[scope]});
  }
  for (const TaskId id : tasks.ids()) {
    if (tasks.task_class[id] == TaskClass::communication) {
      collectives_.push_back({{tasks.start_ns[id], tasks.end_ns[id]}, tasks.name[id]});
    }
  }
  for (const ScopeId id : IdRange<ScopeId>(tasks.size() == 0 ? scopes.size() : 0)) {
    const ScopeId parent = scopes.parent[id];
    if (scopes.kind[id] != ScopeKind::communication || scopes.flags[id].unfinished) continue;
    if (parent != ScopeId::none && scopes.kind[parent] == ScopeKind::communication) continue;
    collectives_.push_back({{scopes.start_ns[id], scopes.end_ns[id]}, scopes.name[id]});
  }
  for (std::vector<Work>* works : {&nodes_, &collectives_}) {
    std::ranges::stable_sort(*works, {}, [](const Work& work) { return work.range.start_ns; });
  }
}

std::span<const StepContents::Work> StepContents::starting_in(const std::vector<Work>& works,
                                                              Interval range) {
  const auto start = [](const Work& work) { return work.range.start_ns; };
  const auto first = std::ranges::lower_bound(works, range.start_ns, {}, start);
  return {first, std::ranges::lower_bound(first, works.end(), range.end_ns, {}, start)};
}

std::optional<StepPhases> StepContents::phases(const StepRow& step, Interval range) const {
  std::pair<Node::Point, int64_t> forward{Node::Point::no, 0};
  std::pair<Node::Point, int64_t> backward{Node::Point::no, 0};
  for (const Work& work : starting_in(nodes_, range)) {
    if (work.forward_start > forward.first) forward = {work.forward_start, work.range.start_ns};
    backward = std::max(backward, {work.backward_end, work.range.end_ns});
  }
  if (!step.forward_start_ns && forward.first == Node::Point::no) return std::nullopt;
  if (!step.backward_end_ns && backward.first == Node::Point::no) return std::nullopt;
  const int64_t forward_ns =
      std::clamp(step.forward_start_ns.value_or(forward.second), range.start_ns, range.end_ns);
  const int64_t backward_ns =
      std::clamp(step.backward_end_ns.value_or(backward.second), forward_ns, range.end_ns);
  return StepPhases{forward_ns - range.start_ns, backward_ns - forward_ns, range.end_ns - backward_ns};
}

std::vector<StepCollective> StepContents::collectives(Interval range) const {
  std::vector<StepCollective> found;
  for (const Work& work : starting_in(collectives_, range)) {
    found.push_back({std::string(tables_.strings[work.name]), work.range.end_ns - work.range.start_ns});
  }
  return found;
}

}  // namespace opscope
