#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// The part of a trace that a question is about.
struct Selection {
  std::vector<int32_t> ranks;  // none means all
  std::optional<NumberRange> steps;
  std::optional<NumberRange> time_ns;  // from the trace's first event
  std::string step_scope;              // a glob: the outermost matching scopes replace the trace's own steps
};

// The steps that a reader may keep to.
inline std::optional<NumberRange> steps_to_read(const Selection& selection) {
  return selection.time_ns || !selection.step_scope.empty() ? std::nullopt : selection.steps;
}

// Removes other ranks, and marks other events as excluded. An event belongs, whole, to the step and the time
// in which it starts, and a task to the step of its launch, so the figures of adjoining ranges add up. Throws
// Error if a rank, a range or the step scope is not in the trace.
void select(Trace& trace, const Selection& selection);

// What there was to choose from.
struct Choices {
  std::vector<int32_t> ranks;  // ascending
  Interval extent{kTimeLimitNs, -kTimeLimitNs};
  int64_t least_step = INT64_MAX, most_step = INT64_MIN;  // where steps were asked for
  bool has_wanted_step = false;
  JobLength length;

  void merge(const Choices& other);
};

// The two halves of `select`, for a trace whose ranks are read apart. `of_job` is merged from them all, and
// times count from its first event.
Choices apply_selection(Trace& trace, const Selection& selection, const std::optional<Choices>& of_job = {});
void check_selection(const Choices& choices, const Selection& selection);

}  // namespace opscope
