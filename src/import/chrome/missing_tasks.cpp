#include "import/chrome/missing_tasks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "import/text_match.hpp"
#include "model/scans.hpp"

namespace opscope::chrome {
namespace {

enum class CallRole : uint8_t { unknown, other, launches, begins_capture, ends_capture };

CallRole role_of_call(std::string_view name) {
  if (contains(name, "BeginCapture")) return CallRole::begins_capture;
  if (contains(name, "EndCapture")) return CallRole::ends_capture;
  const bool launches = contains(name, "Launch") && (contains(name, "Kernel") || contains(name, "Graph"));
  return launches ? CallRole::launches : CallRole::other;
}

// In the order of their starts. A launch into a graph that is being captured runs nothing.
std::vector<ScopeId> launches_without_tasks(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<bool> has_task(scopes.size());
  for (const ScopeId launch : tables.tasks.launch) {
    if (launch != ScopeId::none) has_task[index_of(launch)] = true;
  }
  Column<StringId, CallRole> roles(tables.strings.size());
  std::vector<ScopeId> calls;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::runtime)) {
    // The runtime's call and the driver's inside it are one launch.
    const ScopeId parent = scopes.parent[id];
    const bool is_inner = parent != ScopeId::none && scopes.kind[parent] == ScopeKind::runtime;
    if (has_task[index_of(id)]) {
      if (is_inner && !calls.empty() && calls.back() == parent) calls.pop_back();
      continue;
    }
    if (is_inner || (parent != ScopeId::none && has_task[index_of(parent)])) continue;
    CallRole& role = roles[scopes.name[id]];
    if (role == CallRole::unknown) role = role_of_call(tables.strings[scopes.name[id]]);
    if (role != CallRole::other) calls.push_back(id);
  }
  std::ranges::stable_sort(calls, {}, [&](ScopeId id) { return scopes.start_ns[id]; });
  std::vector<ScopeId> lost;
  int captures = 0;
  for (const ScopeId id : calls) {
    const CallRole role = roles[scopes.name[id]];
    if (role == CallRole::begins_capture) {
      ++captures;
    } else if (role == CallRole::ends_capture) {
      // The trace may have begun inside the capture.
      if (captures == 0) lost.clear();
      captures = std::max(captures - 1, 0);
    } else if (captures == 0) {
      lost.push_back(id);
    }
  }
  return lost;
}

// A step of which an eighth is unknown cannot be split. The holes are sorted and apart.
void mark_steps_with_holes(Tables& tables, const std::vector<DeviceGap>& holes) {
  for (StepRow& step : tables.steps) {
    int64_t unknown_ns = 0;
    for (auto hole = std::ranges::upper_bound(holes, step.start_ns, {}, &DeviceGap::end_ns);
         hole != holes.end() && hole->start_ns < step.end_ns; ++hole)
      unknown_ns += std::min(hole->end_ns, step.end_ns) - std::max(hole->start_ns, step.start_ns);
    if (unknown_ns > (step.end_ns - step.start_ns) / 8) step.bare = step.in_gap = true;
  }
}

}  // namespace

void mark_lost_tasks(Tables& tables, uint64_t explained) {
  const std::vector<ScopeId> lost = launches_without_tasks(tables);
  if (lost.empty()) return;
  const ScopeTable& scopes = tables.scopes;
  const TaskTable& tasks = tables.tasks;
  std::vector<std::pair<int64_t, TaskId>> kernels;  // by the time of their launch
  size_t unlinked = 0;
  for (const TaskId id : tasks.ids()) {
    if (tasks.launch[id] == ScopeId::none) {
      unlinked += tasks.start_ns[id] >= scopes.start_ns[lost.front()] ? 1 : 0;
    } else if (tasks.task_class[id] == TaskClass::compute) {
      kernels.emplace_back(scopes.start_ns[tasks.launch[id]], id);
    }
  }
  // The kernels are there, and it is their ids that are missing.
  if (unlinked >= lost.size()) return;
  std::ranges::sort(kernels);

  std::vector<DeviceGap> holes;
  uint64_t count = 0;
  for (const ScopeId call : lost) {
    const int64_t launched_ns = scopes.start_ns[call];
    const auto next = std::ranges::upper_bound(kernels, std::pair(launched_ns, TaskId::none));
    const int64_t free_ns = next != kernels.begin() ? tasks.end_ns[next[-1].second] : launched_ns;
    // It was still queued when the profiler stopped.
    if (next == kernels.end() && free_ns >= tables.end_ns) continue;
    ++count;
    const int64_t start_ns =
        std::max({launched_ns, free_ns, holes.empty() ? INT64_MIN : holes.back().end_ns});
    const int64_t end_ns = next != kernels.end() ? tasks.start_ns[next->second] : tables.end_ns;
    if (start_ns < end_ns) holes.push_back({tables.threads[scopes.thread[call]].process, start_ns, end_ns});
  }
  mark_steps_with_holes(tables, holes);
  tables.device_gaps.insert(tables.device_gaps.end(), holes.begin(), holes.end());
  if (count <= explained) return;
  tables.quality.skip("lost-task", count - explained);
  tables.quality.note(fmt::format(
      "process {}: the profiler lost the kernels of {} of its launches; the time in which they may "
      "have run is neither busy nor idle",
      tables.processes[tables.threads[scopes.thread[lost.front()]].process].pid, count - explained));
}

void mark_skipped_steps(Tables& tables) {
  std::vector<DeviceGap> breaks;
  for (size_t row = 1; row < tables.steps.size(); ++row) {
    const StepRow& before = tables.steps[row - 1];
    const StepRow& step = tables.steps[row];
    const bool skips = step.index > before.index && step.index - 1 != before.index;
    // Each new profiler counts from 0.
    const bool starts_again = step.index <= before.index && step.thread == before.thread;
    if ((skips || starts_again) && step.start_ns > before.end_ns)
      breaks.push_back({tables.threads[step.thread].process, before.end_ns, step.start_ns});
  }
  if (breaks.empty()) return;
  const auto shorten_breaks = [&](const auto& events) {
    for (const auto id : events.ids()) {
      const auto next = std::ranges::upper_bound(breaks, events.start_ns[id], {}, &DeviceGap::end_ns);
      if (next != breaks.end()) next->start_ns = std::max(next->start_ns, events.end_ns[id]);
    }
  };
  shorten_breaks(tables.scopes);
  shorten_breaks(tables.tasks);
  for (const DeviceGap& gap : breaks) {
    if (gap.start_ns < gap.end_ns) tables.device_gaps.push_back(gap);
  }
}

}  // namespace opscope::chrome
