#pragma once

#include <map>

#include "import/native/windows/survey.hpp"
#include "model/interval_index.hpp"

namespace opscope {

// A glance takes only the scopes that are open as the segment begins.
enum class SegmentVisit : uint8_t { glance, without_tasks, read };

// The segments that a piece needs, and how much of each.
struct SegmentPlan {
  std::map<uint32_t, SegmentVisit> visits;

  bool decodes(uint32_t segment) const {
    const auto found = visits.find(segment);
    return found != visits.end() && found->second != SegmentVisit::glance;
  }
  bool decodes_the_one_before(uint32_t segment) const { return segment > 0 && decodes(segment - 1); }
};

// Chooses the segments of a recording that have a window's events. A plan takes time by what it holds, and
// not by the length of the recording.
class SegmentPlanner {
 public:
  // The map must outlive it. Scopes that never end do so at `end_ns`.
  SegmentPlanner(const SurveyMap& map, std::shared_ptr<const TickConverter::Rates> ticks, int64_t end_ns);

  SegmentPlan plan(Window window) const;

 private:
  struct Run {
    Interval time;
    int64_t first_launch_ns;  // at the earliest
    uint32_t segment, place, opening;
  };
  // The runs of one opening. Of those with one time, the first in the recording is first here.
  struct Opening {
    std::vector<const Run*> by_rising_start, by_falling_end;
  };

  void index_runs();
  std::vector<const Run*> wanted_runs(Window window) const;
  void plan_tasks(Window window, SegmentPlan& plan) const;
  void plan_rival_launches(SegmentPlan& plan) const;
  void plan_glances(Window window, SegmentPlan& plan) const;
  bool lies_across(const EventWalk::Frame& frame, Window window) const;

  const SurveyMap& map_;
  std::shared_ptr<const TickConverter::Rates> ticks_;
  int64_t end_ns_;
  std::vector<Run> runs_;
  std::vector<Opening> openings_;
  IntervalIndex segment_times_;
  IntervalIndex scope_times_;  // from a segment's start until its scopes have ended
  IntervalIndex run_times_;    // from a run's first launch
};

}  // namespace opscope
