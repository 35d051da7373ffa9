#pragma once

#include "import/native/windows/segment_planner.hpp"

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
  RecordingPieces(const RecordingPieces&) = delete;
  RecordingPieces& operator=(const RecordingPieces&) = delete;

  // The segments, as Tables::stretches has them before the windows are planned.
  std::vector<Stretch> stretches() const;
  // With the threads of the outline, and no steps. Throws Error if a block has gone.
  Tables load(Window window) const;

 private:
  class Loader;

  struct LongSpan {
    ScopeRow row;
    std::vector<Argument> arguments;
  };

  Known known_;
  StringPool strings_;  // of the rows below
  std::vector<LongSpan> spans_;
  Process process_;
  std::vector<Thread> threads_;
  std::vector<Device> devices_;
  std::vector<RotatedTime> rotated_times_;
  Interval extent_;
  IntervalIndex span_times_;
  SegmentPlanner planner_;
};

}  // namespace opscope
