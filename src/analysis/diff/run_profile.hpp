#pragma once

#include "analysis/diff/confidence.hpp"
#include "analysis/steps/step_profile.hpp"

namespace opscope {

// What a diff needs of one run: each row's time in a step, in each of some batches of consecutive steps.
// Steps that follow each other are alike, so it is the batches that tell how much a figure varies.
struct RunProfile {
  struct Row {
    std::vector<double> batches_ns;
    double count = 0;  // in a step
    // What periodic stalls add to every batch alike, so that the batches do not show how unsure it is.
    double stalls_ns = 0;
    double surest_stalls_ns = 0;  // if all were as short as the shortest
    std::vector<Uncertainty> stall_errors;
  };

  // A series of periodic stalls.
  struct Series {
    double period = 0;
    double size_ns = 0;  // of one stall
    double time_ns = 0;  // in a step
  };

  struct Label {
    uint64_t steps = 0;  // of the rank that has most
    size_t batches = 0;
    std::map<StepProfile::Key, Row> rows;
    bool is_sampled = false;         // it has rows of functions
    std::vector<Series> series;      // each rank's
    std::vector<int64_t> strays_ns;  // the stalls of all ranks that are in none
    size_t ranks = 0;
  };

  std::map<std::string, Label> labels;
  // Where there are several ranks, each one's step and its parts. A mean would hide one that is slow.
  std::map<int32_t, std::map<std::string, Label>> ranks;
  bool is_light = false;  // the times of its steps are those of light ones
  // Of a run that has both kinds: its detailed steps alone, to compare with a run that has no others.
  std::vector<RunProfile> in_detail;
  bool has_steps = false;  // without them, the whole run is one
  Quality quality;
};

inline const StepProfile::Key kStepKey{Category::step, "step", ""};
inline const StepProfile::Key kBetweenStepsKey{Category::part, "between steps", ""};

// Of the usual steps, each with the time since the step before, and over all ranks.
RunProfile profile_run(const Trace& trace);

}  // namespace opscope
