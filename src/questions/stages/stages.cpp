#include "questions/stages/stages.hpp"

#include <algorithm>
#include <map>

#include "analysis/pieces.hpp"
#include "analysis/scopes/name_families.hpp"
#include "model/packed/row_packing.hpp"
#include "model/scans.hpp"

namespace opscope {

template struct RowPage<StagesResult::Entry>;

namespace {

using Entry = StagesResult::Entry;
using Type = StageRow::Type;

// A row of the stages, or a scope of that kind.
struct StageEvent {
  StageRow row;
  std::string name, flag;
};

struct StageEvents {
  PackedRows<StageEvent> rows, scopes;

  void merge(const StageEvents& later) {
    rows.append(later.rows);
    scopes.append(later.scopes);
  }
};

StageEvents stage_events_of(const Tables& tables) {
  StageEvents events;
  for (const StageRow& row : tables.stages) {
    if (tables.window.holds(row.time_ns))
      events.rows.push_back(
          {row, std::string(tables.strings[row.name]), std::string(tables.strings[row.flag])});
  }
  const ScopeTable& scopes = tables.scopes;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::stage)) {
    if (scopes.flags[id].excluded || scopes.flags[id].unfinished || !tables.window.holds(scopes.start_ns[id]))
      continue;
    events.scopes.push_back({{.time_ns = scopes.end_ns[id],
                              .type = Type::cost,
                              .thread = scopes.thread[id],
                              .start_ns = scopes.start_ns[id],
                              .cost_ns = scopes.duration_ns(id)},
                             std::string(tables.strings[scopes.name[id]])});
  }
  return events;
}

StagesResult stages_of_rank(const Tables& rank, const StageEvents& events, Resets resets) {
  Column<ProcessId, int64_t> reset_ns(rank.processes.size(), -kTimeLimitNs);
  // The clock may not have moved between a row and the reset beside it, so on one thread their order decides.
  Column<ThreadId, size_t> first_row(rank.threads.size());
  size_t at = 0;
  for (const StageEvent& event : events.rows) {
    ++at;
    if (event.row.type != Type::reset || resets == Resets::ignored) continue;
    int64_t& last_ns = reset_ns[rank.threads[event.row.thread].process];
    last_ns = std::max(last_ns, event.row.time_ns);
    first_row[event.row.thread] = at;
  }

  StagesResult result;
  Column<ThreadId, std::optional<int64_t>> last_point_ns(rank.threads.size());
  const auto add = [&](const StageEvent& event, bool has_start) {
    const StageRow& row = event.row;
    const Thread& thread = rank.threads[row.thread];
    if (row.time_ns < reset_ns[thread.process] || row.type == Type::reset) return;
    Entry made{rank.rank.value_or(0), thread.tid, event.name, {}, row.time_ns};
    if (has_start) made.start_ns = row.start_ns;
    if (row.type == Type::point) {
      made.flag = event.flag;
      if (const auto last_ns = std::exchange(last_point_ns[row.thread], row.start_ns))
        made.cost_ns = row.start_ns - *last_ns;
    } else {
      made.cost_ns = row.cost_ns;
    }
    if (row.excluded) return;
    (row.type == Type::point  ? result.points
     : row.type == Type::cost ? result.costs
                              : result.launches)
        .push_back(std::move(made));
  };
  at = 0;
  for (const StageEvent& event : events.rows) {
    if (at++ >= first_row[event.row.thread])
      add(event, event.row.type == Type::point || event.row.type == Type::launch_time);
  }
  for (const StageEvent& event : events.scopes) add(event, true);
  for (auto* list : {&result.points, &result.costs, &result.launches})
    list->sort([](const Entry& entry) { return entry.time_ns; });
  return result;
}

struct Grouped {
  size_t first = SIZE_MAX;  // among the entries
  StageGroup group;

  void merge(const Grouped& other) {
    first = std::min(first, other.first);
    group.count += other.group.count;
    accumulate(group.total_ns, other.group.total_ns);
    group.costs.merge(other.group.costs);
  }
};

}  // namespace

void StagesResult::merge(const StagesResult& other) {
  points.append(other.points);
  costs.append(other.costs);
  launches.append(other.launches);
}

StagesResult analyse_stages(const Trace& trace, Resets resets) {
  // A selection leaves windows out, and those may have a reset or the point before.
  std::vector<StageEvents> ranks = per_rank(trace, all_pieces_of(trace), stage_events_of);
  StagesResult all;
  for (size_t place = 0; place < ranks.size(); ++place)
    all.merge(stages_of_rank(trace.ranks[place], std::exchange(ranks[place], {}), resets));
  return all;
}

std::vector<StageGroup> group_stages(const PackedRows<Entry>& entries) {
  std::map<std::pair<std::string, std::string>, Grouped> by_name;
  LargeFamilies names, flags;
  const auto fold = [&] {
    names.fold(
        {}, by_name, [](auto& key) -> auto& { return key.first; }, std::mem_fn(&Grouped::merge));
    flags.fold(
        {}, by_name, [](auto& key) -> auto& { return key.second; }, std::mem_fn(&Grouped::merge));
  };
  size_t at = 0, fold_at = 2 * kMostFamilyMembers;
  for (const Entry& entry : entries) {
    auto& [first, group] = by_name[{names.shown(entry.name), flags.shown(entry.flag)}];
    first = std::min(first, at++);
    ++group.count;
    if (entry.cost_ns) {
      group.costs.add(*entry.cost_ns);
      accumulate(group.total_ns, *entry.cost_ns);
    }
    if (by_name.size() < fold_at) continue;
    fold();
    fold_at = std::max(fold_at, 2 * by_name.size());
  }
  fold();
  std::map<size_t, StageGroup> in_order;
  for (auto& [key, grouped] : by_name) {
    std::tie(grouped.group.name, grouped.group.flag) = key;
    in_order.emplace(grouped.first, std::move(grouped.group));
  }
  std::vector<StageGroup> groups;
  groups.reserve(in_order.size());
  for (auto& [first, group] : in_order) groups.push_back(std::move(group));
  return groups;
}

}  // namespace opscope
