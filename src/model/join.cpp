#include "model/join.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"

namespace opscope {
namespace {

// Gives a source's ids their values in the tables that it is being appended to.
class Renumbering {
 public:
  Renumbering(Tables& into, const Tables& from)
      : processes_(into.processes.size()),
        threads_(into.threads.size()),
        scopes_(into.scopes.size()),
        tasks_(into.tasks.size()),
        nodes_(into.nodes.size()),
        origins_(into.origins.size()),
        geometries_(into.geometries.size()) {
    if (std::max(scopes_ + from.scopes.size(), tasks_ + from.tasks.size()) >= index_of(ScopeId::none)) {
      throw Error("more than 4 billion events in one rank");
    }
    for (const StringId id : from.strings.ids()) strings_.add(into.strings.intern(from.strings[id]));
  }

  template <typename... Ids>
  void operator()(Ids&... ids) const {
    (renumber(ids), ...);
  }

 private:
  template <typename Id>
  static void shift(Id& id, size_t by) {
    if (id != Id::none) id = static_cast<Id>(index_of(id) + by);
  }

  void renumber(StringId& id) const { id = strings_[id]; }
  void renumber(ProcessId& id) const { shift(id, processes_); }
  void renumber(ThreadId& id) const { shift(id, threads_); }
  void renumber(ScopeId& id) const { shift(id, scopes_); }
  void renumber(TaskId& id) const { shift(id, tasks_); }
  void renumber(NodeId& id) const { shift(id, nodes_); }
  void renumber(OriginId& id) const { shift(id, origins_); }
  void renumber(GeometryId& id) const { shift(id, geometries_); }

  Column<StringId, StringId> strings_;
  size_t processes_, threads_, scopes_, tasks_, nodes_, origins_, geometries_;
};

template <typename Rows, typename Change>
void append_rows(Rows& into, const Rows& from, Change change) {
  for (auto row : from) {
    change(row);
    into.push_back(row);
  }
}

void append(Tables& into, const Tables& from) {
  const Renumbering renumber(into, from);
  for (const ScopeId id : from.scopes.ids()) {
    ScopeRow row = from.scopes.row(id);
    renumber(row.name, row.shape, row.thread, row.parent);
    into.scopes.add(row);
  }
  for (const TaskId id : from.tasks.ids()) {
    TaskRow row = from.tasks.row(id);
    renumber(row.name, row.shape, row.launch);
    into.tasks.add(row);
  }
  append_rows(into.processes, from.processes, [&](Process& row) { renumber(row.name, row.host); });
  append_rows(into.threads, from.threads, [&](Thread& row) { renumber(row.process, row.name); });
  append_rows(into.devices, from.devices, [&](Device& row) { renumber(row.name); });
  append_rows(into.steps, from.steps, [&](StepRow& row) { renumber(row.thread, row.label, row.name); });
  append_rows(into.arguments, from.arguments, [&](Argument& row) { renumber(row.scope, row.key, row.text); });
  append_rows(into.task_counters, from.task_counters,
              [&](TaskCounter& row) { renumber(row.task, row.name); });
  append_rows(into.collectives, from.collectives,
              [&](Collective& row) { renumber(row.scope, row.task, row.name, row.group); });
  append_rows(into.backward_links, from.backward_links,
              [&](BackwardLink& row) { renumber(row.forward, row.backward); });
  append_rows(into.backward_layers, from.backward_layers,
              [&](BackwardLayer& row) { renumber(row.scope, row.layer); });
  append_rows(into.groups, from.groups,
              [&](GroupProgress& row) { renumber(row.process, row.group, row.name); });
  append_rows(into.geometries, from.geometries, [](Geometry&) {});
  append_rows(into.task_geometries, from.task_geometries,
              [&](TaskGeometry& row) { renumber(row.task, row.geometry); });
  append_rows(into.origins, from.origins, [&](Origin& row) { renumber(row.parent, row.name, row.shape); });
  append_rows(into.task_origins, from.task_origins, [&](TaskOrigin& row) { renumber(row.task, row.origin); });
  append_rows(into.pending_launches, from.pending_launches,
              [&](PendingLaunch& row) { renumber(row.scope, row.thread); });
  append_rows(into.rotated_times, from.rotated_times, [&](RotatedTime& row) { renumber(row.process); });
  append_rows(into.instants, from.instants, [&](Instant& row) { renumber(row.name, row.thread); });
  append_rows(into.counters, from.counters, [&](CounterSample& row) { renumber(row.name); });
  append_rows(into.allocations, from.allocations, [&](Allocation& row) { renumber(row.thread); });
  append_rows(into.submissions, from.submissions, [&](Submission& row) { renumber(row.thread, row.task); });
  append_rows(into.nodes, from.nodes, [&](Node& row) {
    renumber(row.graph, row.name, row.type, row.shape, row.outputs, row.layouts, row.output_layouts);
  });
  append_rows(into.node_scopes, from.node_scopes, [&](ScopeNode& row) { renumber(row.scope, row.node); });
  append_rows(into.node_tasks, from.node_tasks, [&](TaskNode& row) { renumber(row.task, row.node); });
  append_rows(into.stages, from.stages, [&](StageRow& row) { renumber(row.thread, row.name, row.flag); });
  append_rows(into.data, from.data, [&](TaggedData& row) { renumber(row.tag); });

  if (from.quality.events > 0) into.end_ns = std::max(into.end_ns, from.end_ns);
  into.world_size = std::max(into.world_size, from.world_size);
  into.quality.merge(from.quality);
}

// Processes may register their kinds in different orders.
void share_kinds(std::vector<Tables>& sources) {
  KindNames all;
  for (Tables& source : sources) {
    if (source.kinds.registered().empty()) continue;
    std::vector<ScopeKind> shared;
    for (const std::string& name : source.kinds.registered()) shared.push_back(all.intern(name));
    const auto share = [&](ScopeKind& kind) {
      if (const size_t at = index_of(kind) - kFirstRegisteredKind; at < shared.size()) kind = shared[at];
    };
    std::ranges::for_each(source.scopes.kind, share);
    for (Origin& origin : source.origins) share(origin.kind);
  }
  for (Tables& source : sources) source.kinds = all;
}

}  // namespace

Trace join_ranks(std::vector<Tables> sources) {
  share_kinds(sources);
  for (Tables& source : sources) source.rank = source.rank.value_or(0);
  const auto place = [](const Tables& source) {
    return std::tuple(*source.rank, source.quality.events == 0, source.start_ns);
  };
  std::stable_sort(sources.begin(), sources.end(),
                   [&](const Tables& a, const Tables& b) { return place(a) < place(b); });
  Trace trace;
  for (Tables& source : sources) {
    trace.quality.merge(source.quality);
    if (trace.ranks.empty() || trace.ranks.back().rank != source.rank) {
      trace.ranks.push_back(std::move(source));
    } else {
      append(trace.ranks.back(), source);
      source = Tables{};
    }
  }
  for (Tables& rank : trace.ranks) {
    std::stable_sort(rank.steps.begin(), rank.steps.end(),
                     [](const StepRow& a, const StepRow& b) { return a.start_ns < b.start_ns; });
  }
  return trace;
}

}  // namespace opscope
