#include "import/chrome/impossible_tasks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "import/text_match.hpp"
#include "model/scans.hpp"

namespace opscope::chrome {
namespace {

// The clocks of a host and its device are never this far apart for just a few tasks.
constexpr int64_t kMostSkewNs = 10'000'000;
constexpr int64_t kLeastOddNs = 1'000'000;
constexpr int64_t kFarNs = 1'000'000'000;

// Long tasks that are far longer than the others of their name, or have none.
std::vector<TaskId> oddly_long_tasks(const Tables& tables) {
  const TaskTable& tasks = tables.tasks;
  struct Usual {
    int64_t shortest_ns = INT64_MAX;
    uint64_t count = 0;
  };
  Column<StringId, Usual> by_name(tables.strings.size());
  std::vector<TaskId> odd;
  for (const TaskId id : tasks.ids()) {
    Usual& usual = by_name[tasks.name[id]];
    usual.shortest_ns = std::min(usual.shortest_ns, tasks.duration_ns(id));
    ++usual.count;
    if (tasks.duration_ns(id) > kLeastOddNs) odd.push_back(id);
  }
  std::erase_if(odd, [&](TaskId id) {
    const Usual& usual = by_name[tasks.name[id]];
    return usual.count > 1 ? tasks.duration_ns(id) / 10 < usual.shortest_ns : tasks.duration_ns(id) < kFarNs;
  });
  return odd;
}

// A stream runs one launch's tasks after another's. The next may begin early, but several do not finish.
void find_overtaken(const Tables& tables, std::vector<TaskId>& found) {
  constexpr size_t kOvertakers = 3;
  const std::vector<TaskId> odd = oddly_long_tasks(tables);
  if (odd.empty()) return;
  const TaskTable& tasks = tables.tasks;
  const auto stream_of = [&](TaskId id) { return std::pair(tasks.device[id], tasks.stream[id]); };
  // For each, the tasks that began and ended inside it, from later launches.
  const auto place = [&](TaskId id) { return std::pair(stream_of(id), tasks.start_ns[id]); };
  std::vector<TaskId> sorted = odd;
  std::ranges::sort(sorted, {}, place);
  std::vector<size_t> overtakers(sorted.size());
  for (const TaskId id : tasks.ids()) {
    const auto after = std::ranges::lower_bound(sorted, place(id), {}, place);
    if (after == sorted.begin()) continue;
    const TaskId outer = after[-1];
    if (stream_of(outer) == stream_of(id) && tasks.end_ns[id] < tasks.end_ns[outer] - kLeastOddNs &&
        tasks.launch[id] != tasks.launch[outer])
      ++overtakers[static_cast<size_t>(after - sorted.begin()) - 1];
  }
  for (size_t at = 0; at < sorted.size(); ++at) {
    if (overtakers[at] >= kOvertakers) found.push_back(sorted[at]);
  }
}

// The calls that returned only when all earlier tasks had ended, by start. Others may be for another stream.
std::vector<Interval> full_synchronisations(const Tables& tables) {
  const TaskTable& tasks = tables.tasks;
  const auto is_uniform = [](const auto& column) {
    return std::ranges::adjacent_find(column, std::not_equal_to()) == column.end();
  };
  std::vector<Interval> calls;
  if (!is_uniform(tasks.device)) return calls;
  const bool has_one_stream = is_uniform(tasks.stream);
  for (const ScopeId id : flagged_scopes(tables.scopes, {.synchronizes = true})) {
    const std::string_view name = tables.strings[tables.scopes.name[id]];
    if (tables.scopes.flags[id].unfinished) continue;
    if (contains(name, "DeviceSynchronize") || (has_one_stream && contains(name, "StreamSynchronize")))
      calls.push_back({tables.scopes.start_ns[id], tables.scopes.end_ns[id]});
  }
  std::ranges::sort(calls, {}, &Interval::start_ns);
  return calls;
}

// Those that ran long before their launch, or after the host had seen them end, or far from all else.
std::vector<TaskId> contradicted_by_host(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  const TaskTable& tasks = tables.tasks;
  std::vector<TaskId> found;
  if (scopes.size() == 0) return found;
  const Interval host{std::ranges::min(scopes.start_ns), std::ranges::max(scopes.end_ns)};
  // A device may be far behind its host, but not by this much.
  const int64_t reach_ns = std::max(60 * kFarNs, std::min(host.length_ns(), kTimeLimitNs / 10) * 10);
  const std::vector<Interval> syncs = full_synchronisations(tables);
  for (const TaskId id : tasks.ids()) {
    bool is_wrong =
        host.start_ns - tasks.start_ns[id] > reach_ns || tasks.end_ns[id] - host.end_ns > reach_ns;
    if (const ScopeId launch = tasks.launch[id]; launch != ScopeId::none) {
      is_wrong = is_wrong || scopes.start_ns[launch] - tasks.start_ns[id] > 10 * kMostSkewNs;
      if (tasks.end_ns[id] - scopes.end_ns[launch] > kMostSkewNs) {
        const auto sync = std::ranges::lower_bound(syncs, scopes.end_ns[launch], {}, &Interval::start_ns);
        is_wrong = is_wrong || (sync != syncs.end() && tasks.end_ns[id] - sync->end_ns > kMostSkewNs);
      }
    }
    if (is_wrong) found.push_back(id);
  }
  // Where many are, it is the clock that is off, and `clock_skew_ns` says so.
  if (found.size() > tasks.size() / 4) found.clear();
  return found;
}

void remove_tasks(Tables& tables, const std::vector<TaskId>& unwanted) {
  Column<TaskId, TaskId> moved(tables.tasks.size());
  TaskTable kept;
  for (const TaskId id : tables.tasks.ids())
    moved[id] = std::ranges::binary_search(unwanted, id) ? TaskId::none : kept.add(tables.tasks.row(id));
  tables.tasks = std::move(kept);
  const auto follow = [&](auto& rows) {
    std::erase_if(
        rows, [&](const auto& row) { return row.task != TaskId::none && moved[row.task] == TaskId::none; });
    for (auto& row : rows) {
      if (row.task != TaskId::none) row.task = moved[row.task];
    }
  };
  follow(tables.task_counters);
  follow(tables.task_geometries);
  follow(tables.task_origins);
  follow(tables.node_tasks);
  follow(tables.submissions);
  follow(tables.collectives);
}

}  // namespace

uint64_t set_impossible_tasks_aside(Tables& tables) {
  if (tables.tasks.size() == 0) return 0;
  std::vector<TaskId> found = contradicted_by_host(tables);
  find_overtaken(tables, found);
  if (found.empty()) return 0;
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  const TaskTable& tasks = tables.tasks;
  const auto launched =
      std::ranges::count_if(found, [&](TaskId id) { return tasks.launch[id] != ScopeId::none; });
  const std::string_view name = tables.strings[tasks.name[found.front()]];
  tables.quality.skip("impossible-task", found.size());
  tables.quality.note(fmt::format(
      "`{}` of {:.6f} s{}: set aside, as its stream or its host shows that it cannot have run at that time",
      to_valid_utf8(name.substr(0, 80)), static_cast<double>(tasks.duration_ns(found.front())) / 1e9,
      found.size() > 1 ? fmt::format(", and {} more", found.size() - 1) : ""));
  remove_tasks(tables, found);
  // The builder measures it again.
  tables.quality.clock_skew_ns = 0;
  return static_cast<uint64_t>(launched);
}

}  // namespace opscope::chrome
