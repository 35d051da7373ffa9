#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// What one rank did in a range of time, in a bounded number of boxes to draw.
struct TimelineView {
  struct Box {
    Interval range;
    uint32_t track = 0;
    uint32_t depth = 0;  // among its thread's nested scopes
    bool is_nested = false;
    std::string name, kind, shape;
    // Of a task: where and when it was launched.
    std::optional<std::pair<uint32_t, int64_t>> launch;
  };

  struct Track {
    bool is_stream = false;
    int64_t first = 0, second = 0;  // the thread's row, or the device and the stream
    std::string name;
  };

  static constexpr size_t kMostBoxes = 15'000;

  std::vector<Track> tracks;
  std::vector<Box> boxes;  // the longest
  uint64_t events = 0;     // shown or not

  uint32_t track(const Track& wanted);
  void merge(TimelineView other);
};

// A step is shown with all that ran during it, and a trace with only what was selected of it.
enum class Shown : uint8_t { everything, selected };

TimelineView view_timeline(const Tables& tables, Interval range, Shown shown);

}  // namespace opscope
