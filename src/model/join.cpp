#include "model/join.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "model/row_fields.hpp"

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

  template <typename... Fields>
  void operator()(Fields&... fields) const {
    (renumber(fields), ...);
  }

 private:
  template <typename Id>
  static void shift(Id& id, size_t by) {
    if (id != Id::none) id = static_cast<Id>(index_of(id) + by);
  }

  template <typename Other>
  void renumber(Other& /*field*/) const {}
  template <typename Id>
  void renumber(MaybeLink<Id>& link) const {
    renumber(link.id);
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
  for_each_small_table(
      [&](std::string_view /*name*/, auto& rows, const auto& more) {
        for (auto row : more) {
          for_each_field(row, renumber);
          rows.push_back(std::move(row));
        }
      },
      into, from);
  into.has_other_tasks = into.has_other_tasks || from.has_other_tasks;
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
