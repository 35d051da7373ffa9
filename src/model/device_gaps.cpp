#include "model/device_gaps.hpp"

#include <algorithm>

#include "model/rank_steps.hpp"

namespace opscope {
namespace {

void mark_steps_touched(Tables& tables, bool by_light_gaps) {
  // Each gap's end becomes the latest of those that began no later, so one search answers for a step.
  Column<ProcessId, std::vector<Interval>> gaps(tables.processes.size());
  for (const DeviceGap& gap : tables.device_gaps) {
    if (gap.is_light == by_light_gaps) gaps[gap.process].push_back({gap.start_ns, gap.end_ns});
  }
  for (std::vector<Interval>& own : gaps) {
    std::ranges::sort(own, {}, &Interval::start_ns);
    for (size_t at = 1; at < own.size(); ++at) own[at].end_ns = std::max(own[at].end_ns, own[at - 1].end_ns);
  }
  change_steps(tables, [&](StepRow& step) {
    const bool is_light = tables.quality.detail_every > 1 && !step.detailed;
    if (step.thread == ThreadId::none || step.bare || (by_light_gaps && is_light)) return;
    const std::vector<Interval>& own = gaps[tables.threads[step.thread].process];
    const auto after = std::ranges::lower_bound(own, step.end_ns, {}, &Interval::start_ns);
    step.bare = step.in_gap = after != own.begin() && after[-1].end_ns > step.start_ns;
  });
}

}  // namespace

void mark_steps_in_gaps(Tables& tables) {
  if (tables.device_gaps.empty()) return;
  mark_steps_touched(tables, false);
  mark_steps_touched(tables, true);
}

std::vector<Interval> device_gap_times(const Tables& tables) {
  std::vector<Interval> times;
  for (const DeviceGap& gap : tables.device_gaps) {
    if (!gap.is_light) times.push_back({gap.start_ns, gap.end_ns});
  }
  return times;
}

std::vector<Interval> light_gap_times(const Tables& tables, Lacking lacking) {
  std::vector<Interval> times;
  for (const DeviceGap& gap : tables.device_gaps) {
    if (gap.keeps_tasks && lacking == Lacking::tasks) continue;
    if (gap.is_light && tables.processes[gap.process].role == Process::Role::main)
      times.push_back({gap.start_ns, gap.end_ns});
  }
  std::ranges::sort(times, {}, &Interval::start_ns);
  return times;
}

}  // namespace opscope
