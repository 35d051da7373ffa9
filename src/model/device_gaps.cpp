#include "model/device_gaps.hpp"

#include <algorithm>

namespace opscope {

void mark_steps_in_gaps(Tables& tables) {
  if (tables.device_gaps.empty()) return;
  // Each gap's end becomes the latest of those that began no later, so one search answers for a step.
  Column<ProcessId, std::vector<Interval>> gaps(tables.processes.size());
  for (const DeviceGap& gap : tables.device_gaps) gaps[gap.process].push_back({gap.start_ns, gap.end_ns});
  for (std::vector<Interval>& own : gaps) {
    std::ranges::sort(own, {}, &Interval::start_ns);
    for (size_t at = 1; at < own.size(); ++at) own[at].end_ns = std::max(own[at].end_ns, own[at - 1].end_ns);
  }
  for (StepRow& step : tables.steps) {
    if (step.thread == ThreadId::none || step.bare) continue;
    const std::vector<Interval>& own = gaps[tables.threads[step.thread].process];
    const auto after = std::ranges::lower_bound(own, step.end_ns, {}, &Interval::start_ns);
    step.bare = step.in_gap = after != own.begin() && after[-1].end_ns > step.start_ns;
  }
}

std::vector<Interval> device_gap_times(const Tables& tables) {
  std::vector<Interval> times;
  times.reserve(tables.device_gaps.size());
  for (const DeviceGap& gap : tables.device_gaps) times.push_back({gap.start_ns, gap.end_ns});
  return times;
}

}  // namespace opscope
