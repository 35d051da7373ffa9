#include "analysis/scopes/ops.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "analysis/kernels/flops.hpp"
#include "analysis/origins.hpp"
#include "analysis/self_time.hpp"
#include "analysis/steps/detail.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

// A scope's own launches, by scope. One for no scope comes last.
struct Launched {
  ScopeId scope;
  int64_t all_ns, not_replayed_ns;
};

std::vector<Launched> attribute_tasks(const Tables& tables, OpsResult& result) {
  const TaskTable& tasks = tables.tasks;
  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  std::vector<Launched> launched;
  launched.reserve(tasks.size() + 1);
  int64_t device_ns = 0;
  for (const TaskId task : tasks.ids()) {
    if (!starts_here(tables, task)) continue;
    const int64_t duration_ns = tasks.duration_ns(task);
    // A scope that is selected has all its tasks, whenever they ran.
    if (const ScopeId launch = tasks.launch[task]; launch != ScopeId::none) {
      Launched& added = launched.emplace_back();
      added.scope = launch;
      added.all_ns = duration_ns;
      added.not_replayed_ns = origins.empty() || origins[task] == OriginId::none ? duration_ns : 0;
      if (!tables.scopes.flags[launch].excluded) accumulate(device_ns, duration_ns);
    } else if (!tasks.excluded[task]) {
      accumulate(device_ns, duration_ns);
      accumulate(result.unlaunched_device_ns, duration_ns);
    }
  }
  result.device_ns = device_ns;
  if (!std::ranges::is_sorted(launched, {}, &Launched::scope))
    std::ranges::stable_sort(launched, {}, &Launched::scope);
  launched.push_back({ScopeId::none, 0, 0});
  return launched;
}

class OpCounter {
 public:
  OpCounter(const Tables& tables, GroupBy by, int64_t since_ns, std::vector<Launched> launched,
            Column<ScopeId, double> flops, Coverage light)
      : tables_(tables),
        by_(by),
        since_ns_(since_ns),
        launched_(std::move(launched)),
        flops_(std::move(flops)),
        light_(std::move(light)),
        names_(tables),
        index_(tables.strings.size()),
        last_groups_(tables.strings.size()),
        plain_{std::max(since_ns + 1, tables.window.start_ns), tables.window.end_ns} {
    for (const RotatedTime& gap : tables.rotated_times)
      plain_.start_ns = std::max(plain_.start_ns, gap.end_ns);
  }

  void count_scopes() {
    std::vector<ScopeId> flagged =
        flagged_scopes(tables_.scopes, {.asynchronous = true, .unfinished = true, .excluded = true});
    if (!light_.intervals().empty()) {
      for (const ScopeId id : tables_.scopes.ids()) {
        if (light_ns(id) > 0) flagged.push_back(id);
      }
      std::ranges::sort(flagged);
    }
    flagged.push_back(ScopeId::none);
    for (const ThreadRun& run : thread_runs(tables_)) {
      const auto first = static_cast<ScopeId>(run.first);
      launch_ = &*std::ranges::lower_bound(launched_, first, {}, &Launched::scope);
      auto next = std::ranges::lower_bound(flagged, first);
      for (size_t row = run.first; row < run.end; ++row) {
        while (index_of(*next) < row) ++next;
        if (const size_t end = std::min(index_of(*next), run.end); row + 1 < end)
          row = by_ == GroupBy::shape ? count_plain<true>(row, end - 1) : count_plain<false>(row, end - 1);
        count_any(static_cast<ScopeId>(row));
      }
    }
    leave_until(top_, ScopeId::none);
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
    result.families = names_.families();
    for (size_t group = 0; group < groups_.size(); ++group) {
      const GroupIndex::Key& key = index_.keys()[group];
      const auto kind = static_cast<ScopeKind>(key.tag);
      OpTotals& totals = groups_[group].totals;
      accumulate(totals.total_ns, groups_[group].short_total_ns);
      accumulate(totals.self_ns, groups_[group].short_self_ns);
      result.rows.emplace(OpsResult::Key(names_.text(key.name), kind, tables_.strings[key.shape]),
                          std::move(totals));
    }
  }

 private:
  struct Group {
    static constexpr uint64_t kUnfinished = uint64_t{1} << 32;

    bool has_open_finished() const { return open % kUnfinished != 0; }

    uint64_t open = 0;  // its scopes on the path, of which one that does not finish counts kUnfinished
    int64_t short_total_ns = 0, short_self_ns = 0;  // of scopes so short that no sum of them overflows
    OpTotals totals;
  };

  // The group that a name was last in.
  struct LastGroup {
    uint32_t shape = 0, kind = UINT32_MAX;
    Group* group = nullptr;
  };

  enum class Way : uint32_t { plain, unfinished, other };

  // A scope around the present one. The first on the path is none, and has no time.
  struct Ancestor {
    ScopeId id = ScopeId::none;
    Way way = Way::other;
    Group* group = nullptr;
    int64_t until_ns = 0, end_ns = 0;  // its time in the window that comes after its children so far
    int64_t self_ns = 0;
    uint64_t launched_before_ns = 0;

    void take_child(Interval range) {
      const Interval part = counted_part(range, {until_ns, end_ns});
      if (part.start_ns < part.end_ns) {
        self_ns -= part.length_ns();
        until_ns = part.end_ns;
      }
    }
  };

  // Nearly all scopes pass through this loop. It takes short ones that have no flags and lie inside the
  // window, in groups that are known. It gives the first row that it leaves, and looks one row ahead.
  template <bool kByShape>
  [[gnu::noinline]] size_t count_plain(size_t row, size_t end) {
    const ScopeTable& scopes = tables_.scopes;
    const double* const flops = flops_.empty() ? nullptr : flops_.data();
    const int64_t *const starts_ns = scopes.start_ns.data(), *const ends_ns = scopes.end_ns.data();
    const ScopeId* const parents = scopes.parent.data();
    const StringId* const names = scopes.name.data();
    const ScopeKind* const kinds = scopes.kind.data();
    const LastGroup* const last_groups = last_groups_.data();
    Ancestor* top = top_;
    for (; row < end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      const LastGroup& last = last_groups[index_of(names[row])];
      if (last.kind != index_of(kinds[row])) break;
      if (kByShape && last.shape != index_of(scopes.shape[id])) break;
      top = leave_until(top, parents[row]);
      const Interval range{starts_ns[row], ends_ns[row]};
      // What lies inside a plain scope is as short as that, and as much inside the window.
      if (top->way == Way::plain && range.start_ns >= top->until_ns && range.end_ns <= top->end_ns)
          [[likely]] {
        top->self_ns -= range.length_ns();
        top->until_ns = range.end_ns;
      } else if (range.start_ns >= plain_.start_ns && range.end_ns < plain_.end_ns &&
                 static_cast<uint64_t>(range.length_ns()) <= INT32_MAX) {
        top->take_child(range);
      } else {
        break;
      }
      Group& group = *last.group;
      group.totals.durations.add(range.length_ns());
      if (!group.has_open_finished()) {
        group.short_total_ns += range.length_ns();
        if (flops != nullptr) group.totals.flops += flops[row];
      }
      if (parents[row + 1] == id) {
        top = above(top);
        enter(*top, id, group, range, Way::plain);
        take_launches(id, group, top - 1);
        continue;
      }
      group.short_self_ns += range.length_ns();
      const uint64_t launched_before_ns = launched_ns_;
      if (take_launches(id, group, top) && group.open == 0) add_device_time(group, launched_before_ns);
    }
    top_ = top;
    return row;
  }

  void count_any(ScopeId id) {
    if (tables_.scopes.flags[id].asynchronous) return count_asynchronous(id);
    top_ = above(leave_until(top_, tables_.scopes.parent[id]));
    enter_any(id, *top_, top_[-1]);
    take_launches(id, *top_->group, top_ - 1);
  }

  [[gnu::always_inline]] Ancestor* leave_until(Ancestor* top, ScopeId parent) const {
    for (; top->id != parent; --top) {
      if (top->way != Way::plain && top->id == ScopeId::none) [[unlikely]]
        break;
      leave(*top);
    }
    return top;
  }

  Ancestor* above(Ancestor* top) { return top != &path_.back() ? top + 1 : lengthen_path(); }

  void enter(Ancestor& place, ScopeId id, Group& group, Interval range, Way way) const {
    place.id = id;
    place.group = &group;
    place.way = way;
    place.until_ns = range.start_ns;
    place.end_ns = range.end_ns;
    place.self_ns = range.length_ns();
    place.launched_before_ns = launched_ns_;
    group.open += way == Way::unfinished ? Group::kUnfinished : 1;
  }

  [[gnu::noinline]] void enter_any(ScopeId id, Ancestor& entered, Ancestor& parent) {
    const ScopeTable& scopes = tables_.scopes;
    Group& group = is_left_out(id) ? left_out_ : group_of(id);
    if (scopes.flags[id].unfinished) {
      group.totals.unfinished += starts_here(tables_, id) ? 1 : 0;
    } else {
      if (!group.has_open_finished() && !flops_.empty()) group.totals.flops += flops_[id];
      if (&group != &left_out_ && starts_here(tables_, id)) {
        if (!group.has_open_finished()) accumulate(group.totals.total_ns, scopes.duration_ns(id));
        group.totals.durations.add(scopes.duration_ns(id));
      }
    }
    const Interval range = tables_.window.clip({scopes.start_ns[id], scopes.end_ns[id]});
    parent.take_child(range);
    enter(entered, id, group, range, scopes.flags[id].unfinished ? Way::unfinished : Way::other);
    if (const int64_t own_ns = light_ns(id); own_ns > 0) {
      entered.self_ns -= own_ns;
      if (parent.id != ScopeId::none) parent.self_ns += std::min(own_ns, light_ns(parent.id));
    }
    if (tables_.rotated_times.empty()) return;
    entered.self_ns -= rotated_ns(tables_, tables_.window, id, id);
    if (parent.id != ScopeId::none) parent.self_ns += rotated_ns(tables_, tables_.window, id, parent.id);
  }

  [[gnu::always_inline]] void leave(const Ancestor& left) const {
    Group& group = *left.group;
    uint64_t open = group.open - 1;
    if (left.way == Way::plain) [[likely]] {
      group.short_self_ns += left.self_ns;
    } else if (left.way == Way::unfinished) {
      open = group.open - Group::kUnfinished;
    } else {
      accumulate(group.totals.self_ns, std::max<int64_t>(left.self_ns, 0));
    }
    group.open = open;
    if (open == 0 && launched_ns_ != left.launched_before_ns) add_device_time(group, left.launched_before_ns);
  }

  void add_device_time(Group& group, uint64_t launched_before_ns) const {
    accumulate(group.totals.device_ns, static_cast<int64_t>((launched_ns_ - launched_before_ns) & INT64_MAX));
  }

  // What a runtime call launches is its caller's own.
  [[gnu::always_inline]] bool take_launches(ScopeId id, Group& group, const Ancestor* parent) {
    if (launch_->scope != id) return false;
    Group* owner = &group;
    for (ScopeId at = id; tables_.scopes.kind[at] == ScopeKind::runtime && parent->id != ScopeId::none;
         --parent)
      at = parent->id, owner = parent->group;
    for (; launch_->scope == id; ++launch_) {
      launched_ns_ += static_cast<uint64_t>(launch_->all_ns);
      accumulate(owner->totals.self_device_ns, launch_->not_replayed_ns);
    }
    return true;
  }

  // It is inside no other, whatever is on the path.
  void count_asynchronous(ScopeId id) {
    Group& group = is_left_out(id) ? left_out_ : group_of(id);
    const uint64_t on_path = std::exchange(group.open, 0);
    std::array<Ancestor, 2> path{};
    enter_any(id, path[1], path[0]);
    take_launches(id, group, path.data());
    leave(path[1]);
    group.open = on_path;
    launched_ns_ = path[1].launched_before_ns;
  }

  int64_t light_ns(ScopeId id) const {
    const ScopeTable& scopes = tables_.scopes;
    if (scopes.kind[id] == ScopeKind::op || scopes.kind[id] == ScopeKind::module) return 0;
    return light_.within_ns(tables_.window.clip({scopes.start_ns[id], scopes.end_ns[id]}));
  }

  bool is_left_out(ScopeId id) const {
    return tables_.scopes.flags[id].excluded || tables_.scopes.end_ns[id] <= since_ns_;
  }

  [[gnu::noinline]] Ancestor* lengthen_path() {
    path_.resize(2 * path_.size());
    return &path_[path_.size() / 2];
  }

  Group& group_of(ScopeId id) {
    return group_of(tables_.scopes.name[id], tables_.scopes.shape[id], tables_.scopes.kind[id]);
  }

  Group& group_of(StringId name, StringId shape, ScopeKind kind) {
    if (by_ != GroupBy::shape) shape = StringId::empty;
    const uint32_t group = index_[{names_[name], shape, static_cast<uint8_t>(kind)}];
    if (group == groups_.size()) groups_.emplace_back();
    last_groups_[name] = {static_cast<uint32_t>(shape), static_cast<uint32_t>(kind), &groups_[group]};
    return groups_[group];
  }

  const Tables& tables_;
  GroupBy by_;
  int64_t since_ns_;
  std::vector<Launched> launched_;
  Column<ScopeId, double> flops_;
  Coverage light_;
  FoldedNames names_;
  GroupIndex index_;
  std::deque<Group> groups_;
  Column<StringId, LastGroup> last_groups_;
  Window plain_;    // where a scope counts in full
  Group left_out_;  // is in no row
  std::vector<Ancestor> path_ = std::vector<Ancestor>(64);
  Ancestor* top_ = path_.data();
  const Launched* launch_ = nullptr;  // the next
  uint64_t launched_ns_ = 0;          // by the scopes so far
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
  families.fold(
      other.families, rows, [](auto& key) -> auto& { return std::get<0>(key); },
      std::mem_fn(&OpTotals::merge));
  kinds = std::move(other.kinds);
  accumulate(device_ns, other.device_ns);
  accumulate(unlaunched_device_ns, other.unlaunched_device_ns);
  accumulate(replayed_device_ns, other.replayed_device_ns);
}

OpsResult analyse_ops(const Tables& tables, GroupBy by, int64_t since_ns, Flops flops, LightTime light) {
  OpsResult result{.kinds = tables.kinds};
  OpCounter counter(
      tables, by, since_ns, attribute_tasks(tables, result),
      flops == Flops::estimated ? count_flops(tables).under : Column<ScopeId, double>(),
      light == LightTime::left_out && tables.quality.detail.is_partial() ? light_time(tables) : Coverage());
  counter.count_scopes();
  counter.count_replays(result);
  counter.finish(result);
  return result;
}

}  // namespace opscope
