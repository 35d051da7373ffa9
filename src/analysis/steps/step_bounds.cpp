#include "analysis/steps/step_bounds.hpp"

#include <algorithm>
#include <map>

#include "model/scans.hpp"

namespace opscope {
namespace {

// By more than a producer's rounding, as the requests of one event loop do.
bool lies_across(const StepRow& earlier, const StepRow& later) {
  constexpr int64_t kRoundingNs = 10'000;
  return later.thread != ThreadId::none && earlier.end_ns - later.start_ns > kRoundingNs;
}

void extend_by_tasks(const Tables& tables, std::span<Interval> bounds) {
  const TaskTable& tasks = tables.tasks;
  if (tasks.size() == 0 || bounds.empty()) return;
  const StepFinder finder(tables);
  const auto step_of = [&](ScopeId launch) {
    return finder.find(thread_of(tables, launch), tables.scopes.start_ns[launch]);
  };
  const auto extend = [&](std::optional<size_t> step, int64_t end_ns) {
    if (step) bounds[*step].end_ns = std::max(bounds[*step].end_ns, end_ns);
  };
  // Where the first and the last launch of some tasks are in one step, so are the rows between those.
  constexpr size_t kAtOnce = 32;
  const std::vector<size_t> ordered_ends = ends_of_ordered_rows(tables);
  for (size_t first = 0; first < tasks.size(); first += kAtOnce) {
    const size_t count = std::min(kAtOnce, tasks.size() - first);
    const auto launches = std::span(tasks.launch).subspan(first, count);
    const auto ends_ns = std::span(tasks.end_ns).subspan(first, count);
    uint32_t least = UINT32_MAX, most = 0;
    for (const ScopeId launch : launches) {
      least = std::min(least, static_cast<uint32_t>(launch));
      most = std::max(most, static_cast<uint32_t>(launch));
    }
    if (ScopeId{most} != ScopeId::none && most < *std::ranges::upper_bound(ordered_ends, least)) {
      if (const std::optional<size_t> step = step_of(ScopeId{least});
          step && step == step_of(ScopeId{most})) {
        extend(step, std::ranges::max(ends_ns));
        continue;
      }
    }
    for (size_t at = 0; at < count; ++at) {
      if (launches[at] != ScopeId::none) extend(step_of(launches[at]), ends_ns[at]);
    }
  }
}

}  // namespace

StepFinder::StepFinder(const Tables& tables)
    : tables_(tables), by_thread_(tables.threads.size()), by_process_(tables.processes.size()) {
  for (size_t row = 0; row < tables.steps.size(); ++row) {
    all_.push_back(row);
    const ThreadId thread = tables.steps[row].thread;
    if (thread == ThreadId::none) continue;
    by_thread_[thread].push_back(row);
    by_process_[tables.threads[thread].process].push_back(row);
  }
}

StepFinder::Found StepFinder::look_up(ThreadId thread, int64_t time_ns) const {
  const std::vector<size_t>* rows = &all_;
  if (thread != ThreadId::none) {
    const std::vector<size_t>& of_process = by_process_[tables_.threads[thread].process];
    if (!of_process.empty()) rows = by_thread_[thread].empty() ? &of_process : &by_thread_[thread];
  }
  const size_t after =
      hint_.partition(*rows, [&](size_t row) { return tables_.steps[row].start_ns <= time_ns; });
  const int64_t next_ns = after < rows->size() ? tables_.steps[(*rows)[after]].start_ns : INT64_MAX;
  if (after == 0) return {thread, {INT64_MIN, next_ns}};
  const StepRow& step = tables_.steps[(*rows)[after - 1]];
  if (time_ns > step.end_ns) return {thread, {step.end_ns + 1, next_ns}};
  return {thread, {step.start_ns, std::min(step.end_ns + 1, next_ns)}, (*rows)[after - 1]};
}

std::vector<Interval> step_bounds(const Tables& tables) {
  std::vector<Interval> bounds;
  bounds.reserve(tables.steps.size());
  for (const StepRow& step : tables.steps) bounds.push_back({step.start_ns, step.end_ns});

  extend_by_tasks(tables, bounds);

  // A step that another thread runs at the same time is beside this one, not before it.
  std::map<ThreadId, size_t> last_on_thread;
  for (size_t row = 0; row < bounds.size(); ++row) {
    const StepRow& step = tables.steps[row];
    Interval& range = bounds[row];
    if (step.device_times) {
      range = {step.device_times->start_ns, step.unfinished ? step.end_ns : step.device_times->end_ns};
      range.end_ns = std::max(range.end_ns, range.start_ns);
      continue;
    }
    const auto last = last_on_thread.find(step.thread);
    if (last != last_on_thread.end() && !lies_across(tables.steps[last->second], step)) {
      range.start_ns = std::max(range.start_ns, bounds[last->second].end_ns);
    }
    if (row > 0 && tables.steps[row - 1].end_ns <= step.start_ns) {
      range.start_ns = std::max(range.start_ns, bounds[row - 1].end_ns);
    }
    range.end_ns = std::max(range.end_ns, range.start_ns);
    if (!step.unfinished) last_on_thread[step.thread] = row;
  }
  return bounds;
}

}  // namespace opscope
