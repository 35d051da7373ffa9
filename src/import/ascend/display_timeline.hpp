#pragma once

#include "import/chrome/timeline.hpp"

namespace opscope::ascend {

// The *timeline_display_N.json that older MindSpore wrote for its own viewer, on Ascend, GPU and CPU. Fixed
// pids and tids say what an event is.
class DisplayTimeline : public chrome::Timeline {
 public:
  DisplayTimeline() : Timeline("MindSpore") {}

 protected:
  void on_range(const chrome::Event& event) override;
  void on_end() override;

 private:
  StringId shape_of(const chrome::Event& event);
  void add_task(const chrome::Event& event, int64_t pid);

  std::optional<int32_t> device_;
  std::vector<TaskId> without_device_;
};

}  // namespace opscope::ascend
