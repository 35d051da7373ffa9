#pragma once

#include "analysis/step_profile.hpp"

namespace opscope {

// What a diff needs of one run: each row's time in a step, in each of some batches of consecutive steps.
// Steps that follow each other are alike, so it is the batches that tell how much a figure varies.
struct RunProfile {
  struct Row {
    std::vector<double> batches_ns;
    double count = 0;  // in a step
  };

  struct Label {
    uint64_t steps = 0;  // of the rank that has most
    size_t batches = 0;
    std::map<StepProfile::Key, Row> rows;
    bool is_sampled = false;  // it has rows of functions
  };

  std::map<std::string, Label> labels;
  // Where there are several ranks, each one's step and its parts. A mean would hide one that is slow.
  std::map<int32_t, std::map<std::string, Label>> ranks;
  bool has_steps = false;  // without them, the whole run is one
  Quality quality;
};

inline const StepProfile::Key kStepKey{Category::step, "step", ""};
inline const StepProfile::Key kBetweenStepsKey{Category::part, "between steps", ""};

// Of the usual steps, each with the time since the step before, and over all ranks.
RunProfile profile_run(const Trace& trace);

}  // namespace opscope
