#include "import/native/windows/segment_planner.hpp"

#include <set>

namespace opscope {

SegmentPlanner::SegmentPlanner(const SurveyMap& map, std::shared_ptr<const TickConverter::Rates> ticks,
                               int64_t end_ns)
    : map_(map), ticks_(std::move(ticks)), end_ns_(end_ns) {
  std::vector<Interval> times, scope_times;
  for (size_t at = 0; at + 1 < map.segments.size(); ++at) {
    const SurveyMap::Segment& segment = map.segments[at];
    times.push_back(segment.time);
    scope_times.push_back({segment.time.start_ns, segment.scopes_until_ns});
  }
  segment_times_ = IntervalIndex(std::move(times));
  scope_times_ = IntervalIndex(std::move(scope_times));
  index_runs();
}

void SegmentPlanner::index_runs() {
  std::map<format::DeviceOpening, uint32_t> places;
  std::vector<Interval> times;
  for (uint32_t at = 0; at < map_.segments.size(); ++at) {
    for (uint32_t place = 0; place < map_.segments[at].tasks.size(); ++place) {
      const SurveyMap::TaskRun& run = map_.segments[at].tasks[place];
      int64_t first_launch_ns = INT64_MAX;
      for (const uint32_t source : run.launch_segments)
        first_launch_ns = std::min(first_launch_ns, map_.segments[source].time.start_ns);
      const uint32_t opening =
          places.try_emplace(run.opening, static_cast<uint32_t>(places.size())).first->second;
      runs_.push_back({run.time, first_launch_ns, at, place, opening});
      times.push_back({std::min(first_launch_ns, run.time.start_ns), run.time.end_ns});
    }
  }
  run_times_ = IntervalIndex(std::move(times));
  openings_.resize(places.size());
  for (const Run& run : runs_) openings_[run.opening].by_rising_start.push_back(&run);
  for (auto& [by_start, by_end] : openings_) {
    by_end = by_start;
    std::ranges::stable_sort(by_start, std::less(), [](const Run* run) { return run->time.start_ns; });
    std::ranges::stable_sort(by_end, std::greater(), [](const Run* run) { return run->time.end_ns; });
  }
}

// Those in the window, each device's last before it and first after it, and the last of those that wait all
// through it.
std::vector<const SegmentPlanner::Run*> SegmentPlanner::wanted_runs(Window window) const {
  std::vector<const Run*> wanted, last_waiting(openings_.size());
  for (const uint32_t at : run_times_.touching(window)) {
    const Run& run = runs_[at];
    const Run*& waiting = last_waiting[run.opening];
    if (window.touches(run.time)) {
      wanted.push_back(&run);
    } else if (run.first_launch_ns < window.start_ns &&
               (waiting == nullptr || run.time.end_ns > waiting->time.end_ns)) {
      waiting = &run;
    }
  }
  wanted.insert(wanted.end(), last_waiting.begin(), last_waiting.end());
  std::erase(wanted, nullptr);
  for (const auto& [by_start, by_end] : openings_) {
    const auto before = std::ranges::partition_point(
        by_end, [&](const Run* run) { return run->time.end_ns >= window.start_ns; });
    if (before != by_end.end()) wanted.push_back(*before);
    const auto after = std::ranges::partition_point(
        by_start, [&](const Run* run) { return run->time.start_ns < window.end_ns; });
    if (after != by_start.end()) wanted.push_back(*after);
  }
  return wanted;
}

// The wanted tasks, their launches, and the tasks of all launches that are read for the window's own sake.
void SegmentPlanner::plan_tasks(Window window, SegmentPlan& plan) const {
  std::set<uint32_t> launching;
  for (const auto& [segment, visit] : plan.visits) launching.insert(segment);
  for (const Run* const run : wanted_runs(window)) {
    plan.visits[run->segment] = SegmentVisit::read;
    for (const uint32_t source : map_.segments[run->segment].tasks[run->place].launch_segments) {
      plan.visits[source] = SegmentVisit::read;
      if (window.touches(run->time)) launching.insert(source);
    }
  }
  for (const uint32_t source : launching) {
    for (const uint32_t at : map_.segments[source].task_segments) plan.visits[at] = SegmentVisit::read;
  }
}

// Where ids come again, a task whose own launch is not read would take another with its id.
void SegmentPlanner::plan_rival_launches(SegmentPlan& plan) const {
  std::vector<uint32_t> decoded;
  std::set<std::pair<uint32_t, uint32_t>> unread;  // segments, and back ends
  for (const auto& [at, visit] : plan.visits) {
    decoded.push_back(at);
    for (const SurveyMap::TaskRun& run : map_.segments[at].tasks) {
      for (const uint32_t source : run.launch_segments) {
        if (!plan.decodes(source)) unread.emplace(source, run.backend);
      }
    }
  }
  for (size_t place = 0; place < decoded.size(); ++place) {
    const std::map<uint32_t, IdRanges>& launches = map_.segments[decoded[place]].launches;
    for (const auto& [source, backend] : unread) {
      const auto ids = launches.find(backend);
      if (ids == launches.end() || plan.decodes(source) ||
          !ids->second.meets(map_.segments[source].launches.at(backend)))
        continue;
      plan.visits[source] = SegmentVisit::without_tasks;
      decoded.push_back(source);
    }
  }
}

// A scope may lie across the window on a thread that does nothing in it. The next segment has it open.
void SegmentPlanner::plan_glances(Window window, SegmentPlan& plan) const {
  std::set<uint32_t, std::greater<>> places;
  for (const auto& [at, visit] : plan.visits) {
    if (!plan.decodes_the_one_before(at)) places.insert(at);
  }
  for (const uint32_t before : scope_times_.touching(window)) {
    if (!plan.decodes(before)) places.insert(before + 1);
  }
  std::set<ScopeId> seen;
  for (const uint32_t at : places) {
    const bool is_entered = plan.decodes(at);
    for (const EventWalk::Writer& writer : map_.segments[at].writers) {
      for (const EventWalk::Frame& frame : writer.open) {
        if (frame.row == ScopeId::none || (!is_entered && !lies_across(frame, window))) continue;
        if (seen.insert(frame.row).second && !is_entered) plan.visits[at] = SegmentVisit::glance;
      }
    }
  }
}

bool SegmentPlanner::lies_across(const EventWalk::Frame& frame, Window window) const {
  const SurveyMap::LongScope& scope = map_.long_scopes[index_of(frame.row) - 1];
  TickConverter clock(ticks_);
  return !scope.is_discarded && window.touches({clock(frame.scope.begin_ticks),
                                                scope.end_ticks ? clock(*scope.end_ticks) : end_ns_});
}

SegmentPlan SegmentPlanner::plan(Window window) const {
  SegmentPlan plan;
  for (const uint32_t at : segment_times_.touching(window)) {
    if (const Interval time = map_.segments[at].time; time.start_ns <= time.end_ns)
      plan.visits[at] = SegmentVisit::read;
  }
  plan_tasks(window, plan);
  for (const uint32_t at : segment_times_.touching(window)) {
    for (const uint32_t rest : map_.segments[at].data_segments)
      plan.visits.try_emplace(rest, SegmentVisit::without_tasks);
  }
  plan_rival_launches(plan);
  plan_glances(window, plan);
  return plan;
}

}  // namespace opscope
