#include "questions/stages/stages.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "analysis/pieces.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

// A row of the stages, or a scope of that kind.
struct StageEvent {
  StageRow row;
  std::string name, flag;
  bool is_scope = false;
};

struct StageEvents {
  std::vector<StageEvent> all;

  void merge(StageEvents later) { std::ranges::move(later.all, std::back_inserter(all)); }
};

StageEvents stage_events_of(const Tables& tables) {
  StageEvents events;
  for (const StageRow& row : tables.stages) {
    if (tables.window.holds(row.time_ns))
      events.all.push_back(
          {row, std::string(tables.strings[row.name]), std::string(tables.strings[row.flag])});
  }
  const ScopeTable& scopes = tables.scopes;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::stage)) {
    if (scopes.flags[id].excluded || scopes.flags[id].unfinished || !tables.window.holds(scopes.start_ns[id]))
      continue;
    events.all.push_back({{.time_ns = scopes.end_ns[id],
                           .type = StageRow::Type::cost,
                           .thread = scopes.thread[id],
                           .start_ns = scopes.start_ns[id],
                           .cost_ns = scopes.duration_ns(id)},
                          std::string(tables.strings[scopes.name[id]]),
                          "",
                          true});
  }
  return events;
}

StagesResult stages_of_rank(const Tables& rank, std::vector<StageEvent> events, Resets resets) {
  using Type = StageRow::Type;
  std::stable_partition(events.begin(), events.end(), std::not_fn(&StageEvent::is_scope));
  Column<ProcessId, int64_t> reset_ns(rank.processes.size(), -kTimeLimitNs);
  // The clock may not have moved between a row and the reset beside it, so on one thread their order decides.
  Column<ThreadId, size_t> first_row(rank.threads.size());
  for (size_t at = 0; at < events.size() && resets == Resets::heeded; ++at) {
    const StageRow& row = events[at].row;
    if (row.type != Type::reset) continue;
    int64_t& last_ns = reset_ns[rank.threads[row.thread].process];
    last_ns = std::max(last_ns, row.time_ns);
    first_row[row.thread] = at + 1;
  }

  StagesResult result;
  Column<ThreadId, std::optional<int64_t>> last_point_ns(rank.threads.size());
  for (size_t at = 0; at < events.size(); ++at) {
    auto& [row, name, flag, is_scope] = events[at];
    const Thread& thread = rank.threads[row.thread];
    if (row.time_ns < reset_ns[thread.process] || at < first_row[row.thread] || row.type == Type::reset)
      continue;
    StagesResult::Entry made{rank.rank.value_or(0), thread.tid, std::move(name), {}, row.time_ns};
    if (is_scope || row.type == Type::point || row.type == Type::launch_time) made.start_ns = row.start_ns;
    if (row.type == Type::point) {
      made.flag = std::move(flag);
      if (const auto last_ns = std::exchange(last_point_ns[row.thread], row.start_ns))
        made.cost_ns = row.start_ns - *last_ns;
    } else {
      made.cost_ns = row.cost_ns;
    }
    if (row.excluded) continue;
    (row.type == Type::point  ? result.points
     : row.type == Type::cost ? result.costs
                              : result.launches)
        .push_back(std::move(made));
  }
  for (auto* list : {&result.points, &result.costs, &result.launches})
    std::ranges::stable_sort(*list, {}, &StagesResult::Entry::time_ns);
  return result;
}

}  // namespace

void StagesResult::merge(StagesResult other) {
  std::move(other.points.begin(), other.points.end(), std::back_inserter(points));
  std::move(other.costs.begin(), other.costs.end(), std::back_inserter(costs));
  std::move(other.launches.begin(), other.launches.end(), std::back_inserter(launches));
}

StagesResult analyse_stages(const Trace& trace, Resets resets) {
  // A selection leaves windows out, and those may have a reset or the point before.
  std::vector<StageEvents> ranks = per_rank(trace, all_pieces_of(trace), stage_events_of);
  StagesResult all;
  for (size_t place = 0; place < ranks.size(); ++place)
    all.merge(stages_of_rank(trace.ranks[place], std::move(ranks[place].all), resets));
  return all;
}

std::vector<StageGroup> group_stages(const std::vector<StagesResult::Entry>& entries) {
  std::vector<StageGroup> groups;
  std::map<std::pair<std::string_view, std::string_view>, size_t> places;
  for (const StagesResult::Entry& entry : entries) {
    const auto [place, added] = places.try_emplace({entry.name, entry.flag}, groups.size());
    if (added) groups.push_back({entry.name, entry.flag});
    StageGroup& group = groups[place->second];
    ++group.count;
    if (!entry.cost_ns) continue;
    group.costs.add(*entry.cost_ns);
    accumulate(group.total_ns, *entry.cost_ns);
  }
  return groups;
}

}  // namespace opscope
