#include "analysis/scopes/launched_time.hpp"

#include <algorithm>
#include <utility>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

// Gives whether they came in order.
[[gnu::noinline]] bool list_launches(const Tables& tables, const OriginId* origins, LaunchedTime& time) {
  const TaskTable& tasks = tables.tasks;
  const Window window = tables.window;
  LaunchedTime::Launch* next = time.launches.data();
  int64_t launched_ns = 0;
  size_t last = 0;
  for (size_t row = 0, end = tasks.size(); row < end; ++row) {
    const int64_t start_ns = tasks.start_ns.data()[row], duration_ns = tasks.end_ns.data()[row] - start_ns;
    if (!window.holds(start_ns)) continue;
    // A scope that is selected has all its tasks, whenever they ran.
    if (const ScopeId launch = tasks.launch.data()[row]; launch != ScopeId::none) [[likely]] {
      *next++ = {launch, duration_ns, origins == nullptr || origins[row] == OriginId::none ? duration_ns : 0};
      last = last <= index_of(launch) ? index_of(launch) : SIZE_MAX;
      if (!tables.scopes.flags[launch].excluded) accumulate(launched_ns, duration_ns);
    } else if (tasks.excluded.data()[row] == 0) {
      accumulate(time.unlaunched_ns, duration_ns);
    }
  }
  time.selected_ns = launched_ns;
  accumulate(time.selected_ns, time.unlaunched_ns);
  *next++ = {ScopeId::none, 0, 0};
  time.launches.resize(static_cast<size_t>(next - time.launches.data()));
  return last != SIZE_MAX;
}

}  // namespace

LaunchedTime::LaunchedTime(const Tables& tables) : launches(tables.tasks.size() + 1) {
  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  if (!list_launches(tables, origins.empty() ? nullptr : origins.data(), *this))
    std::ranges::stable_sort(launches, {}, &Launch::scope);
}

const LaunchedTime::Launch* LaunchedTime::from(size_t row) const {
  return &*std::ranges::lower_bound(launches, static_cast<ScopeId>(row), {}, &Launch::scope);
}

Window LaunchedTime::widen(const Tables& tables, Window time) const {
  const Launch* first = launches.data();
  for (const size_t row : ends_of_ordered_rows(tables)) {
    if (index_of(first->scope) >= row) continue;
    const Launch* const end = from(row);
    time = {std::min(time.start_ns, tables.scopes.start_ns[std::exchange(first, end)->scope]),
            std::max(time.end_ns, tables.scopes.start_ns[end[-1].scope])};
  }
  return time;
}

}  // namespace opscope
