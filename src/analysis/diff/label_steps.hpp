#pragma once

#include "analysis/diff/periodic_stalls.hpp"
#include "analysis/steps/step_totals.hpp"
#include "model/rank_steps.hpp"

namespace opscope {

// One rank's usual steps of one label. In a long run, some that follow each other share a row.
struct LabelSteps {
  struct Row {
    int64_t index = 0;                              // of its first
    int64_t first_start_ns = 0, last_start_ns = 0;  // on the host
    int64_t steps = 0;
    int64_t duration_ns = 0;
    int64_t turns_ns = 0;  // with the time since the step before
    PartTimes parts_ns{};
    uint32_t set = 0;  // that it is profiled in
  };

  uint64_t steps = 0;
  int64_t steps_a_row = 1;
  std::vector<Row> rows;
  PeriodicStalls stalls;  // among the mean steps of the rows

  uint64_t plain_rows() const;
  const Row* row_at(int64_t host_start_ns) const;
};

using StepsByLabel = std::map<std::string, LabelSteps, std::less<>>;

// The choices are by rank, and so is the result.
std::map<int32_t, StepsByLabel> usual_steps(const AllSteps& all,
                                            const std::map<int32_t, StepChoice>& choices);

}  // namespace opscope
