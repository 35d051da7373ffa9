#include "analysis/scopes/ops.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "analysis/kernels/flops.hpp"
#include "analysis/origins.hpp"
#include "analysis/scopes/launched_time.hpp"
#include "analysis/self_time.hpp"
#include "analysis/steps/detail.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

class OpCounter {
 public:
  OpCounter(const Tables& tables, GroupBy by, int64_t since_ns, const LaunchedTime& launched,
            Column<ScopeId, double> flops, Coverage light)
      : tables_(tables),
        by_(by),
        since_ns_(since_ns),
        launched_(launched),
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
    for (const ThreadRun& run : thread_runs_around(tables_, time_that_counts())) {
      launch_ = launched_.from(run.first);
      auto next = std::ranges::lower_bound(flagged, static_cast<ScopeId>(run.first));
      for (size_t row = run.first; row < run.end;) {
        while (index_of(*next) < row) ++next;
        const size_t end = std::min({index_of(*next), run.end, row + kBatchRows});
        if (row < end) {
          row = count_plain(row, end);
          if (row == end) continue;
        }
        count_any(static_cast<ScopeId>(row++));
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
        accumulate(group.device_ns, duration_ns);
      }
    }
  }

  void finish(OpsResult& result) {
    result.families = names_.families();
    for (size_t group = 0; group < groups_.size(); ++group) {
      const GroupIndex::Key& key = index_.keys()[group];
      const auto kind = static_cast<ScopeKind>(key.tag);
      OpTotals& totals = groups_[group].totals;
      accumulate(totals.total_ns, groups_[group].plain_ns - groups_[group].nested_ns);
      accumulate(totals.self_ns, groups_[group].plain_self_ns);
      totals.device_ns = groups_[group].device_ns;
      result.rows.emplace(OpsResult::Key(names_.text(key.name), kind, tables_.strings[key.shape]),
                          std::move(totals));
    }
  }

 private:
  static constexpr size_t kBatchRows = 256;

  struct alignas(64) Group {
    static constexpr uint64_t kUnfinished = uint64_t{1} << 32;

    bool has_open_finished() const { return open % kUnfinished != 0; }

    uint64_t open = 0;  // its scopes on the path, of which one that does not finish counts kUnfinished
    int64_t until_ns = INT64_MIN;  // a scope that starts later is inside no other of the group
    // Of plain scopes, which are so short that no sum of them overflows: all, their self time, and those
    // inside another of the group.
    int64_t plain_ns = 0, plain_self_ns = 0, nested_ns = 0;
    int64_t device_ns = 0;  // it has its place among the above, as it changes nearly as often
    OpTotals totals;
  };

  // The group that a name was last in.
  struct LastGroup {
    StringId shape{};
    uint32_t kind = UINT32_MAX;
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

  // A scope of the present batch.
  struct Counted {
    int64_t until_ns, self_ns;  // as an Ancestor's
    Group* group;
    Group* takes_tasks;  // the same, unless it is inside another of that
  };

  // The window, and the launches of its tasks.
  Window time_that_counts() const {
    if (!flops_.empty() || tables_.window.is_everything()) return {};
    return launched_.widen(tables_, tables_.window);
  }

  // Nearly all scopes pass through this loop and that of add_to_groups(). It takes a batch of plain ones,
  // which are short, have no flags and lie inside the window, and keeps no path of them. It gives the first
  // row that it leaves.
  [[gnu::noinline]] size_t count_plain(const size_t first, const size_t end) {
    const ScopeTable& scopes = tables_.scopes;
    const int64_t *const starts_ns = scopes.start_ns.data() + first, *const ends_ns =
                                                                         scopes.end_ns.data() + first;
    const ScopeId* const parents = scopes.parent.data() + first;
    first_row_ = first;
    size_t at = 0, settled = 0;
    for (; at < end - first; ++at) {
      const Interval range{starts_ns[at], ends_ns[at]};
      // What lies inside a plain scope is as short as that, and as much inside the window.
      if (const size_t parent = index_of(parents[at]) - first; parent < kBatchRows) [[likely]] {
        if (range.start_ns < batch_[parent].until_ns || range.end_ns > ends_ns[parent]) break;
        batch_[parent].until_ns = range.end_ns;
        batch_[parent].self_ns -= range.length_ns();
      } else {
        if (!is_plain(range)) break;
        if (top_->id != parents[at]) [[unlikely]] {
          settle(std::exchange(settled, at), at);
          top_ = leave_until(top_, parents[at]);
        }
        top_->take_child(range);
      }
      batch_[at].until_ns = range.start_ns;
      batch_[at].self_ns = range.length_ns();
    }
    settle(settled, at);
    if (at > 0) extend_path(at - 1);
    return first + at;
  }

  bool is_plain(Interval range) const {
    return range.start_ns >= plain_.start_ns && range.end_ns < plain_.end_ns &&
           static_cast<uint64_t>(range.length_ns()) <= INT32_MAX;
  }

  // Of a part of the batch, before the path changes.
  [[gnu::noinline]] void settle(size_t first, size_t end) {
    by_ == GroupBy::shape || !flops_.empty() ? add_to_groups<true>(first, end)
                                             : add_to_groups<false>(first, end);
    take_plain_launches(end);
  }

  template <bool kWithShapesOrFlops>
  [[gnu::noinline]] void add_to_groups(size_t first, size_t end) {
    const ScopeTable& scopes = tables_.scopes;
    const int64_t *const starts_ns = scopes.start_ns.data(), *const ends_ns = scopes.end_ns.data();
    const StringId* const names = scopes.name.data();
    const ScopeKind* const kinds = scopes.kind.data();
    const LastGroup* const last_groups = last_groups_.data();
    Counted* own = batch_.data() + first;
    for (size_t row = first_row_ + first, end_row = first_row_ + end; row < end_row; ++row, ++own) {
      fetch_ahead(starts_ns + row);
      fetch_ahead(ends_ns + row);
      const auto id = static_cast<ScopeId>(row);
      const LastGroup& last = last_groups[index_of(names[row])];
      if (last.kind != index_of(kinds[row]) ||
          (kWithShapesOrFlops && by_ == GroupBy::shape && last.shape != scopes.shape[id])) [[unlikely]]
        group_of(id);
      Group& group = *last.group;
      own->group = own->takes_tasks = &group;
      const Interval range{starts_ns[row], ends_ns[row]};
      group.plain_ns += range.length_ns();
      group.plain_self_ns += own->self_ns;
      if (range.start_ns > group.until_ns) [[likely]] {
        group.until_ns = range.end_ns;
        if (kWithShapesOrFlops && !flops_.empty()) group.totals.flops += flops_[id];
      } else {
        look_for_nesting(row - first_row_);
      }
      group.totals.durations.add(range.length_ns());
    }
  }

  ScopeId id_at(size_t at) const { return static_cast<ScopeId>(first_row_ + at); }
  // kBatchRows or more where that is not of the batch.
  size_t parent_at(size_t at) const { return index_of(tables_.scopes.parent[id_at(at)]) - first_row_; }

  [[gnu::noinline]] void look_for_nesting(size_t at) {
    Group& group = *batch_[at].group;
    bool is_nested = group.has_open_finished();
    for (size_t up = parent_at(at); !is_nested && up < kBatchRows; up = parent_at(up))
      is_nested = batch_[up].group == &group;
    if (is_nested || group.open != 0) {
      batch_[at].takes_tasks = &left_out_;
    } else {
      group.until_ns = tables_.scopes.end_ns[id_at(at)];
    }
    if (is_nested) {
      group.nested_ns += tables_.scopes.duration_ns(id_at(at));
    } else if (!flops_.empty()) {
      group.totals.flops += flops_[id_at(at)];
    }
  }

  // Those of the batch's first `count` scopes that have not been taken yet.
  [[gnu::noinline]] void take_plain_launches(size_t count) {
    const size_t first = first_row_;
    const ScopeId* const parents = tables_.scopes.parent.data() + first;
    const ScopeKind* const kinds = tables_.scopes.kind.data() + first;
    const LaunchedTime::Launch* launch = launch_;
    for (size_t at = 0; (at = index_of(launch->scope) - first) < count; ++launch) {
      const int64_t device_ns = launch->all_ns;
      launched_ns_ += static_cast<uint64_t>(device_ns);
      const auto give_and_go_up = [&] {
        accumulate(batch_[at].takes_tasks->device_ns, device_ns);
        return std::exchange(at, index_of(parents[at]) - first);
      };
      size_t caller = give_and_go_up();
      while (kinds[caller] == ScopeKind::runtime && at < kBatchRows) caller = give_and_go_up();
      accumulate(owner_of_launch(kinds[caller], *batch_[caller].group, top_).totals.self_device_ns,
                 launch->not_replayed_ns);
      while (at < kBatchRows) give_and_go_up();
    }
    launch_ = launch;
  }

  // By the batch's last scope and those around it, which later ones may be inside.
  [[gnu::noinline]] void extend_path(size_t last) {
    std::array<size_t, kBatchRows> open;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    size_t count = 0;
    for (size_t at = last; at < kBatchRows; at = parent_at(at)) open[count++] = at;
    while (count > 0) {
      const size_t at = open[--count];
      top_ = above(top_);
      enter(*top_, id_at(at), *batch_[at].group, {batch_[at].until_ns, tables_.scopes.end_ns[id_at(at)]},
            Way::plain);
      top_->self_ns = 0;
    }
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
    group.until_ns = INT64_MAX;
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
      group.plain_self_ns += left.self_ns;
    } else if (left.way == Way::unfinished) {
      open = group.open - Group::kUnfinished;
    } else {
      accumulate(group.totals.self_ns, std::max<int64_t>(left.self_ns, 0));
    }
    group.open = open;
    if (open == 0 && launched_ns_ != left.launched_before_ns) add_device_time(group, left.launched_before_ns);
  }

  void add_device_time(Group& group, uint64_t launched_before_ns) const {
    accumulate(group.device_ns, static_cast<int64_t>((launched_ns_ - launched_before_ns) & INT64_MAX));
  }

  // What a runtime call launches is its caller's own. The scope that launched is of `kind` and `group`.
  Group& owner_of_launch(ScopeKind kind, Group& group, const Ancestor* parent) const {
    Group* owner = &group;
    for (; kind == ScopeKind::runtime && parent->id != ScopeId::none; --parent)
      kind = tables_.scopes.kind[parent->id], owner = parent->group;
    return *owner;
  }

  void take_launches(ScopeId id, Group& group, const Ancestor* parent) {
    if (launch_->scope != id) return;
    Group& owner = owner_of_launch(tables_.scopes.kind[id], group, parent);
    for (; launch_->scope == id; ++launch_) {
      launched_ns_ += static_cast<uint64_t>(launch_->all_ns);
      accumulate(owner.totals.self_device_ns, launch_->not_replayed_ns);
    }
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

  [[gnu::noinline]] Group& group_of(ScopeId id) {
    return group_of(tables_.scopes.name[id], tables_.scopes.shape[id], tables_.scopes.kind[id]);
  }

  Group& group_of(StringId name, StringId shape, ScopeKind kind) {
    if (by_ != GroupBy::shape) shape = StringId::empty;
    const uint32_t group = index_[{names_[name], shape, static_cast<uint8_t>(kind)}];
    if (group == groups_.size()) groups_.emplace_back();
    last_groups_[name] = {shape, static_cast<uint32_t>(kind), &groups_[group]};
    return groups_[group];
  }

  const Tables& tables_;
  GroupBy by_;
  int64_t since_ns_;
  const LaunchedTime& launched_;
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
  alignas(64) std::array<Counted, kBatchRows> batch_{};
  size_t first_row_ = 0;                          // of the batch
  const LaunchedTime::Launch* launch_ = nullptr;  // the next
  uint64_t launched_ns_ = 0;                      // by the scopes so far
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
  const LaunchedTime launched(tables);
  OpsResult result{.kinds = tables.kinds,
                   .device_ns = launched.selected_ns,
                   .unlaunched_device_ns = launched.unlaunched_ns};
  OpCounter counter(
      tables, by, since_ns, launched,
      flops == Flops::estimated ? flops_under(tables) : Column<ScopeId, double>(),
      light == LightTime::left_out && tables.quality.detail.is_partial() ? light_time(tables) : Coverage());
  counter.count_scopes();
  counter.count_replays(result);
  counter.finish(result);
  return result;
}

}  // namespace opscope
