#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// The part of a trace that a question is about.
struct Selection {
  // `first` is included and `last` is not.
  struct Range {
    int64_t first = INT64_MIN;
    int64_t last = INT64_MAX;
    bool holds(int64_t value) const { return value >= first && value < last; }
  };

  std::vector<int32_t> ranks;  // none means all
  std::optional<Range> steps;
  std::optional<Range> time_ns;  // from the trace's first event
  std::string step_scope;        // a glob: the outermost matching scopes replace the trace's own steps
};

// Removes other ranks, and marks other events as excluded. An event belongs, whole, to the step and the time
// in which it starts, and a task to the step of its launch, so the figures of adjoining ranges add up. Throws
// Error if a rank, a range or the step scope is not in the trace.
void select(Trace& trace, const Selection& selection);

}  // namespace opscope
