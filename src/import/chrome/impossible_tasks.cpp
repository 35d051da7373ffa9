#include "import/chrome/impossible_tasks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "import/text_match.hpp"
#include "model/scans.hpp"

namespace opscope::chrome {
namespace {

// The clocks of a host and its device are never this far apart for just a few tasks.
constexpr int64_t kMostSkewNs = 10'000'000;
constexpr int64_t kLeastOddNs = 1'000'000;
constexpr int64_t kPlainlyOddNs = 10 * kMostSkewNs;
constexpr int64_t kFarNs = 1'000'000'000;
constexpr size_t kOvertakers = 3;

using StreamKey = std::pair<int32_t, int64_t>;

StreamKey stream_key(const TaskTable& tasks, TaskId id) { return {tasks.device[id], tasks.stream[id]}; }

// Tasks that are very long, or long and far longer than others of their name.
std::vector<TaskId> oddly_long_tasks(const Tables& tables) {
  const TaskTable& tasks = tables.tasks;
  Column<StringId, int64_t> shortest_ns(tables.strings.size(), INT64_MAX);
  std::vector<TaskId> odd;
  for (const TaskId id : tasks.ids()) {
    shortest_ns[tasks.name[id]] = std::min(shortest_ns[tasks.name[id]], tasks.duration_ns(id));
    if (tasks.duration_ns(id) > kLeastOddNs) odd.push_back(id);
  }
  std::erase_if(odd, [&](TaskId id) {
    return tasks.duration_ns(id) / 10 < shortest_ns[tasks.name[id]] && tasks.duration_ns(id) < kPlainlyOddNs;
  });
  return odd;
}

// A stream runs one launch's tasks after another's. The next may begin early, but several do not finish.
void find_overtaken(const Tables& tables, std::vector<TaskId>& found) {
  std::vector<TaskId> odd = oddly_long_tasks(tables);
  if (odd.empty()) return;
  const TaskTable& tasks = tables.tasks;
  const auto place = [&](TaskId id) { return std::pair(stream_key(tasks, id), tasks.start_ns[id]); };
  std::ranges::sort(odd, {}, place);
  // For each, the tasks that began and ended inside it, from other launches. Odd ones may come in a row.
  constexpr size_t kMostInARow = 16;
  std::vector<size_t> overtakers(odd.size());
  for (const TaskId id : tasks.ids()) {
    const auto after = static_cast<size_t>(std::ranges::lower_bound(odd, place(id), {}, place) - odd.begin());
    for (size_t at = after; at > 0 && at + kMostInARow > after; --at) {
      const TaskId outer = odd[at - 1];
      if (stream_key(tasks, outer) != stream_key(tasks, id) ||
          tasks.end_ns[id] >= tasks.end_ns[outer] - kLeastOddNs)
        break;
      overtakers[at - 1] += tasks.launch[id] != tasks.launch[outer] ? 1 : 0;
    }
  }
  for (size_t at = 0; at < odd.size(); ++at) {
    if (overtakers[at] >= kOvertakers) found.push_back(odd[at]);
  }
}

// Whether two tasks that follow each other in the table, on one stream, ran far out of their launches' order.
// It spares nearly all traces a sort.
bool has_tasks_out_of_turn(const Tables& tables) {
  const TaskTable& tasks = tables.tasks;
  std::map<StreamKey, TaskId> lasts;
  auto last = lasts.end();
  for (const TaskId id : tasks.ids()) {
    if (tasks.launch[id] == ScopeId::none) continue;
    if (last == lasts.end() || last->first != stream_key(tasks, id))
      last = lasts.try_emplace(stream_key(tasks, id), id).first;
    const TaskId before = std::exchange(last->second, id);
    const int64_t launch_ns =
        tables.scopes.start_ns[tasks.launch[id]] / 2 - tables.scopes.start_ns[tasks.launch[before]] / 2;
    const int64_t start_ns = tasks.start_ns[id] / 2 - tasks.start_ns[before] / 2;
    if (launch_ns != 0 && (launch_ns < 0) != (start_ns < 0) &&
        std::max(std::abs(launch_ns), std::abs(start_ns)) > kPlainlyOddNs / 4)
      return true;
  }
  return false;
}

// Those that began long after the next launches of their stream had ended.
void find_left_behind(const Tables& tables, std::vector<TaskId>& found) {
  if (!has_tasks_out_of_turn(tables)) return;
  const TaskTable& tasks = tables.tasks;
  std::vector<TaskId> sorted;
  for (const TaskId id : tasks.ids()) {
    if (tasks.launch[id] != ScopeId::none) sorted.push_back(id);
  }
  std::ranges::sort(sorted, {}, [&](TaskId id) {
    return std::tuple(stream_key(tasks, id), tables.scopes.start_ns[tasks.launch[id]], tasks.start_ns[id]);
  });
  constexpr size_t kMostLookedAt = 16;
  std::vector<TaskId> late;
  for (size_t at = 0; at < sorted.size(); ++at) {
    const TaskId id = sorted[at];
    const auto next = std::span(sorted).subspan(at + 1, std::min(kMostLookedAt, sorted.size() - at - 1));
    const auto overtakers = std::ranges::count_if(next, [&](TaskId other) {
      const ScopeId launch = tasks.launch[other];
      return stream_key(tasks, other) == stream_key(tasks, id) &&
             tables.scopes.start_ns[launch] >= tables.scopes.end_ns[tasks.launch[id]] &&
             tasks.start_ns[other] >= tables.scopes.start_ns[launch] - kMostSkewNs &&
             tasks.end_ns[other] < tasks.start_ns[id] - kPlainlyOddNs;
    });
    if (static_cast<size_t>(overtakers) >= kOvertakers) late.push_back(id);
  }
  // Where it is the rule, the trace gives several queues one number.
  if (late.size() <= 1 + tasks.size() / 50) found.insert(found.end(), late.begin(), late.end());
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
      is_wrong = is_wrong || scopes.start_ns[launch] - tasks.start_ns[id] > kPlainlyOddNs;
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
  find_left_behind(tables, found);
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
