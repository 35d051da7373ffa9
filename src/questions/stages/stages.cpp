#include "questions/stages/stages.hpp"

#include <algorithm>
#include <iterator>
#include <map>

namespace opscope {

void StagesResult::merge(StagesResult other) {
  std::move(other.points.begin(), other.points.end(), std::back_inserter(points));
  std::move(other.costs.begin(), other.costs.end(), std::back_inserter(costs));
  std::move(other.launches.begin(), other.launches.end(), std::back_inserter(launches));
}

StagesResult analyse_stages(const Tables& tables, Resets resets) {
  using Type = StageRow::Type;
  Column<ProcessId, int64_t> reset_ns(tables.processes.size(), -kTimeLimitNs);
  for (const StageRow& row : tables.stages) {
    int64_t& last_ns = reset_ns[tables.threads[row.thread].process];
    if (row.type == Type::reset && resets == Resets::heeded) last_ns = std::max(last_ns, row.time_ns);
  }
  // The clock may not have moved between a row and the reset beside it, so on one thread their order decides.
  Column<ThreadId, size_t> first_row(tables.threads.size());
  for (size_t at = 0; at < tables.stages.size() && resets == Resets::heeded; ++at) {
    if (tables.stages[at].type == Type::reset) first_row[tables.stages[at].thread] = at + 1;
  }
  const auto entry = [&](ThreadId thread, StringId name,
                         int64_t time_ns) -> std::optional<StagesResult::Entry> {
    if (time_ns < reset_ns[tables.threads[thread].process]) return std::nullopt;
    return StagesResult::Entry{
        tables.rank.value_or(0), tables.threads[thread].tid, std::string(tables.strings[name]), {}, time_ns};
  };

  StagesResult result;
  Column<ThreadId, std::optional<int64_t>> last_point_ns(tables.threads.size());
  for (size_t at = 0; at < tables.stages.size(); ++at) {
    const StageRow& row = tables.stages[at];
    std::optional<StagesResult::Entry> made = entry(row.thread, row.name, row.time_ns);
    if (!made || at < first_row[row.thread] || row.type == Type::reset) continue;
    if (row.type == Type::point || row.type == Type::launch_time) made->start_ns = row.start_ns;
    if (row.type == Type::point) {
      made->flag = tables.strings[row.flag];
      if (const auto last_ns = std::exchange(last_point_ns[row.thread], row.start_ns))
        made->cost_ns = row.start_ns - *last_ns;
    } else {
      made->cost_ns = row.cost_ns;
    }
    if (row.excluded) continue;
    (row.type == Type::point  ? result.points
     : row.type == Type::cost ? result.costs
                              : result.launches)
        .push_back(std::move(*made));
  }
  const ScopeTable& scopes = tables.scopes;
  for (const ScopeId id : scopes.ids()) {
    if (scopes.kind[id] != ScopeKind::stage || scopes.flags[id].excluded || scopes.flags[id].unfinished)
      continue;
    if (std::optional<StagesResult::Entry> made =
            entry(scopes.thread[id], scopes.name[id], scopes.end_ns[id])) {
      made->start_ns = scopes.start_ns[id];
      made->cost_ns = scopes.duration_ns(id);
      result.costs.push_back(std::move(*made));
    }
  }
  for (auto* list : {&result.points, &result.costs, &result.launches}) {
    std::ranges::stable_sort(*list, {}, &StagesResult::Entry::time_ns);
  }
  return result;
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
