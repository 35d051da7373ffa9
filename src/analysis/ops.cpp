#include "analysis/ops.hpp"

#include <algorithm>

#include "analysis/flops.hpp"
#include "analysis/origins.hpp"
#include "analysis/self_time.hpp"

namespace opscope {
namespace {

// Both columns are empty where there are no tasks.
struct DeviceTimes {
  Column<ScopeId, int64_t> under_ns;
  Column<ScopeId, int64_t> self_ns;
};

DeviceTimes attribute_tasks(const Tables& tables, OpsResult& result) {
  const ScopeTable& scopes = tables.scopes;
  DeviceTimes times;
  if (tables.tasks.size() == 0) return times;
  times.under_ns.resize(scopes.size());
  times.self_ns.resize(scopes.size());
  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  for (const TaskId task : tables.tasks.ids()) {
    if (!starts_here(tables, task)) continue;
    const int64_t duration_ns = tables.tasks.duration_ns(task);
    const ScopeId launch = tables.tasks.launch[task];
    // A scope that is selected has all its tasks, whenever they ran.
    if (launch != ScopeId::none) {
      accumulate(times.under_ns[launch], duration_ns);
      if (origins.empty() || origins[task] == OriginId::none) accumulate(times.self_ns[launch], duration_ns);
      if (!scopes.flags[launch].excluded) accumulate(result.device_ns, duration_ns);
    } else if (!tables.tasks.excluded[task]) {
      accumulate(result.device_ns, duration_ns);
      accumulate(result.unlaunched_device_ns, duration_ns);
    }
  }
  for (size_t row = scopes.size(); row-- > 0;) {
    const auto id = static_cast<ScopeId>(row);
    const ScopeId parent = scopes.parent[id];
    if (parent == ScopeId::none) continue;
    accumulate(times.under_ns[parent], times.under_ns[id]);
    if (scopes.kind[id] == ScopeKind::runtime) {
      accumulate(times.self_ns[parent], std::exchange(times.self_ns[id], 0));
    }
  }
  return times;
}

class OpCounter {
 public:
  OpCounter(const Tables& tables, GroupBy by, int64_t since_ns, DeviceTimes device,
            Column<ScopeId, double> flops)
      : tables_(tables),
        by_(by),
        since_ns_(since_ns),
        device_(std::move(device)),
        flops_(std::move(flops)),
        index_(tables.strings.size()) {}

  // Takes one thread's scopes in order.
  void count(ScopeId id, int64_t self_ns) {
    const ScopeTable& scopes = tables_.scopes;
    const ScopeFlags flags = scopes.flags[id];
    if (!flags.asynchronous) leave_until(scopes.parent[id]);
    if (flags.excluded || scopes.end_ns[id] <= since_ns_) {
      if (!flags.asynchronous) path_.push_back({id, nullptr, false});
      return;
    }
    Group& group = group_of(id);
    OpTotals& totals = group.totals;
    if (!device_.under_ns.empty()) {
      if (group.open == 0 || flags.asynchronous) accumulate(totals.device_ns, device_.under_ns[id]);
      accumulate(totals.self_device_ns, device_.self_ns[id]);
    }
    const bool counts_here = starts_here(tables_, id);
    if (flags.unfinished) {
      totals.unfinished += counts_here ? 1 : 0;
    } else {
      if (counts_here) totals.durations.add(scopes.duration_ns(id));
      accumulate(totals.self_ns, self_ns);
      if (group.open_finished == 0 || flags.asynchronous) {
        if (counts_here) accumulate(totals.total_ns, scopes.duration_ns(id));
        if (!flops_.empty()) totals.flops += flops_[id];
      }
    }
    if (flags.asynchronous) return;
    ++group.open;
    group.open_finished += flags.unfinished ? 0 : 1;
    // Field by field: a whole one would be loaded before its parts are stored.
    Ancestor& entered = path_.emplace_back();
    entered.id = id, entered.group = &group, entered.finished = !flags.unfinished;
  }

  // A replayed task goes to the scopes that it was captured under, as well as to those around its launch. No
  // row has it twice.
  void count_replays(OpsResult& result) {
    const ScopeTable& scopes = tables_.scopes;
    std::vector<const Group*> has_it;
    ScopeId last_launch = ScopeId::none;
    size_t around_launch = 0;
    for (const auto& [task, innermost] : tables_.task_origins) {
      const ScopeId launch = tables_.tasks.launch[task];
      const int64_t launched_ns =
          launch != ScopeId::none ? scopes.end_ns[launch] : tables_.tasks.end_ns[task];
      if (!is_selected(tables_, task) || launched_ns <= since_ns_) continue;
      if (std::exchange(last_launch, launch) != launch) {
        has_it.clear();
        for (ScopeId scope = launch; scope != ScopeId::none && !scopes.flags[scope].excluded;
             scope = scopes.parent[scope])
          has_it.push_back(&group_of(scope));
        around_launch = has_it.size();
      }
      has_it.resize(around_launch);
      const int64_t duration_ns = tables_.tasks.duration_ns(task);
      accumulate(result.replayed_device_ns, duration_ns);
      for (OriginId at = innermost; at != OriginId::none; at = tables_.origins[at].parent) {
        const Origin& origin = tables_.origins[at];
        Group& group = group_of(origin.name, origin.shape, origin.kind);
        if (at == innermost) accumulate(group.totals.self_device_ns, duration_ns);
        if (std::ranges::find(has_it, &group) != has_it.end()) continue;
        has_it.push_back(&group);
        accumulate(group.totals.device_ns, duration_ns);
      }
    }
  }

  void finish(OpsResult& result) {
    for (size_t group = 0; group < groups_.size(); ++group) {
      const GroupIndex::Key& key = index_.keys()[group];
      const auto kind = static_cast<ScopeKind>(key.tag);
      result.rows.emplace(OpsResult::Key(tables_.strings[key.name], kind, tables_.strings[key.shape]),
                          std::move(groups_[group]->totals));
    }
  }

 private:
  struct Group {
    OpTotals totals;
    uint32_t open = 0;  // its scopes on the path, and those of them that finish
    uint32_t open_finished = 0;
  };
  struct Ancestor {
    ScopeId id;
    Group* group;
    bool finished;
  };

  Group& group_of(ScopeId id) {
    return group_of(tables_.scopes.name[id], tables_.scopes.shape[id], tables_.scopes.kind[id]);
  }

  Group& group_of(StringId name, StringId shape, ScopeKind kind) {
    const uint32_t group =
        index_[{name, by_ == GroupBy::shape ? shape : StringId::empty, static_cast<uint8_t>(kind)}];
    return group < groups_.size() ? *groups_[group] : add_group();
  }

  [[gnu::noinline]] Group& add_group() { return *groups_.emplace_back(std::make_unique<Group>()); }

  void leave_until(ScopeId parent) {
    for (; !path_.empty() && path_.back().id != parent; path_.pop_back()) {
      if (Group* group = path_.back().group) {
        --group->open;
        group->open_finished -= path_.back().finished ? 1 : 0;
      }
    }
  }

  const Tables& tables_;
  GroupBy by_;
  int64_t since_ns_;
  DeviceTimes device_;
  Column<ScopeId, double> flops_;
  GroupIndex index_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::vector<Ancestor> path_;
};

}  // namespace

void OpTotals::merge(const OpTotals& other) {
  durations.merge(other.durations);
  unfinished += other.unfinished;
  accumulate(total_ns, other.total_ns);
  accumulate(self_ns, other.self_ns);
  accumulate(device_ns, other.device_ns);
  accumulate(self_device_ns, other.self_device_ns);
  flops += other.flops;
}

void OpsResult::merge(OpsResult other) {
  merge_rows(rows, other.rows);
  kinds = std::move(other.kinds);
  accumulate(device_ns, other.device_ns);
  accumulate(unlaunched_device_ns, other.unlaunched_device_ns);
  accumulate(replayed_device_ns, other.replayed_device_ns);
}

OpsResult analyse_ops(const Tables& tables, GroupBy by, int64_t since_ns, Flops flops) {
  OpsResult result{.kinds = tables.kinds};
  OpCounter counter(tables, by, since_ns, attribute_tasks(tables, result),
                    flops == Flops::estimated ? count_flops(tables).under : Column<ScopeId, double>());
  const Column<ScopeId, int64_t> self_ns = self_times(tables);
  for (const ScopeId id : scopes_by_thread(tables)) counter.count(id, self_ns[id]);
  counter.count_replays(result);
  counter.finish(result);
  return result;
}

}  // namespace opscope
