#include "analysis/steps/step_phases.hpp"

#include <algorithm>
#include <map>

#include "analysis/scopes/passes.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {
namespace {

// Where the passes launched tasks, those say when they ran.
std::vector<std::optional<Interval>> passes_as_they_ran(const Tables& tables,
                                                        std::span<const ThreadRun> runs) {
  if (!has_backward_work(tables)) return std::vector<std::optional<Interval>>(tables.steps.size());
  std::vector<std::optional<Interval>> on_host =
      forward_backward_ranges(tables, runs, passes_of(tables, runs));
  if (std::ranges::none_of(on_host, [](const auto& range) { return range.has_value(); })) return on_host;
  std::vector<std::optional<Interval>> on_device(on_host.size());
  const StepFinder finder(tables);
  for (const TaskId task : tables.tasks.ids()) {
    const ScopeId launch = tables.tasks.launch[task];
    if (launch == ScopeId::none) continue;
    const int64_t launched_ns = tables.scopes.start_ns[launch];
    const std::optional<size_t> step = finder.find(tables.scopes.thread[launch], launched_ns);
    if (!step || !on_host[*step] || launched_ns < on_host[*step]->start_ns ||
        launched_ns > on_host[*step]->end_ns)
      continue;
    const Interval ran{tables.tasks.start_ns[task], tables.tasks.end_ns[task]};
    const Interval so_far = on_device[*step].value_or(ran);
    on_device[*step] = {std::min(so_far.start_ns, ran.start_ns), std::max(so_far.end_ns, ran.end_ns)};
  }
  for (size_t step = 0; step < on_host.size(); ++step) {
    if (on_device[step]) on_host[step] = on_device[step];
  }
  return on_host;
}

}  // namespace

StepContents::StepContents(const Tables& tables, std::span<const ThreadRun> runs)
    : tables_(tables), passes_(passes_as_they_ran(tables, runs)) {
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
  // A collective that is known by its number has a second scope on the thread that does its work.
  const bool are_numbered =
      std::ranges::any_of(tables.collectives, [](const Collective& row) { return row.sequence != kUnknown; });
  for (const Collective& row : tables.collectives) {
    if (tables.has_device() || row.sequence == kUnknown || row.scope == ScopeId::none || row.is_queued ||
        scopes.flags[row.scope].unfinished)
      continue;
    collectives_.push_back({{scopes.start_ns[row.scope], scopes.end_ns[row.scope]}, row.name});
  }
  for (const ScopeId id : tables.has_device() || are_numbered
                              ? std::vector<ScopeId>()
                              : scopes_of_kind(scopes, ScopeKind::communication)) {
    const ScopeId parent = scopes.parent[id];
    if (scopes.flags[id].unfinished) continue;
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

std::optional<StepPhases> StepContents::phases(size_t row, Interval range) const {
  const StepRow& step = tables_.steps[row];
  std::pair<Node::Point, int64_t> forward{Node::Point::no, 0};
  std::pair<Node::Point, int64_t> backward{Node::Point::no, 0};
  for (const Work& work : starting_in(nodes_, range)) {
    if (work.forward_start > forward.first) forward = {work.forward_start, work.range.start_ns};
    backward = std::max(backward, {work.backward_end, work.range.end_ns});
  }
  if (forward.first == Node::Point::no && passes_[row]) {
    forward = {Node::Point::by_role, passes_[row]->start_ns};
    backward = {Node::Point::by_role, passes_[row]->end_ns};
  }
  if (step.end_ns > tables_.whole_until_ns) forward.first = backward.first = Node::Point::no;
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
  std::map<StringId, size_t> places;
  for (const Work& work : starting_in(collectives_, range)) {
    const auto [place, is_new] = places.try_emplace(work.name, found.size());
    if (is_new) found.push_back({std::string(tables_.strings[work.name])});
    accumulate(found[place->second].total_ns, work.range.length_ns());
    found[place->second].durations.add(work.range.length_ns());
  }
  return found;
}

}  // namespace opscope
