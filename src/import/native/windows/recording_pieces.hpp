#pragma once

#include "import/native/windows/survey.hpp"

namespace opscope {

// Reads a surveyed recording a window at a time.
class RecordingPieces {
 public:
  struct Known {
    SurveyMap map;
    int64_t pid = 0;
    std::vector<SurveyMap::Block> definitions;
    std::string forward_point, backward_point;
    std::shared_ptr<const TickConverter::Rates> ticks;
    DeviceTables::Openings openings;
  };

  // `outline` has the survey's rows. Its scopes are taken out.
  RecordingPieces(Known known, Tables& outline);

  // The segments, as Tables::stretches has them before the windows are planned.
  std::vector<Stretch> stretches() const;
  // With the threads of the outline, and no steps. Throws Error if a block has gone.
  Tables load(Window window) const;

 private:
  enum class Visit : uint8_t { no, glance, without_tasks, read };
  static bool is_decoded(Visit visit) { return visit >= Visit::without_tasks; }

  class Loader;

  struct LongSpan {
    ScopeRow row;
    std::vector<Argument> arguments;
  };

  // The little of a segment or a run of tasks that every plan looks at.
  struct SegmentTimes {
    Interval time;
    int64_t scopes_until_ns;
  };
  struct RunTimes {
    Interval time;
    int64_t first_launch_ns;  // at the earliest
    uint32_t segment, place, opening_place;
  };

  void index_times();
  std::vector<Visit> plan(Window window) const;
  bool lies_across(const EventWalk::Frame& frame, Window window) const;
  void plan_tasks(Window window, std::vector<Visit>& visits) const;
  void plan_rival_launches(std::vector<Visit>& visits) const;

  Known known_;
  StringPool strings_;  // of the rows below
  std::vector<LongSpan> spans_;
  Process process_;
  std::vector<Thread> threads_;
  std::vector<Device> devices_;
  std::vector<RotatedTime> rotated_times_;
  Interval extent_;
  std::vector<SegmentTimes> segment_times_;
  std::vector<RunTimes> run_times_;
};

}  // namespace opscope
