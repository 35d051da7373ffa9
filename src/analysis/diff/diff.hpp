#pragma once

#include "analysis/diff/run_profile.hpp"

namespace opscope {

struct DiffOptions {
  bool are_paired = false;           // each base run was made right beside the new run of its number
  std::optional<double> fail_above;  // a share of the base's step
};

struct DiffResult {
  enum class Outcome : uint8_t { slower, faster, same, added, removed };
  // What the noise was judged between.
  enum class Basis : uint8_t { nothing, steps, runs, pairs };
  static constexpr uint64_t kLeastSteps = 4;
  // Two builds of one program differ by this much through where their code and data lie.
  static constexpr double kLeastChange = 0.02;

  // Times are of one step.
  struct Row {
    std::string label;
    StepProfile::Key key;
    double base_ns = 0, new_ns = 0;
    double base_count = 0, new_count = 0;
    std::optional<double> margin_ns;  // of the change; nothing with too few steps
    std::optional<Outcome> outcome;
    std::optional<int32_t> rank;  // nothing for the mean of all

    double change_ns() const { return new_ns - base_ns; }
  };

  struct Side {
    uint64_t runs = 0, steps = 0;
    // Of the headline's label:
    std::vector<double> steps_ns;  // each run's step, or each batch's
    double untrimmed_ns = 0;       // the step, with a run's slowest and fastest batches left in
    bool has_periodic_stalls = false;
  };

  // Of each label, the step and then its other rows, the largest change first. The label with the most time
  // is first. Last come the step and parts of a rank that is slower where the mean does not show it.
  std::vector<Row> rows;
  Side base, other;
  Basis basis = Basis::nothing;
  bool has_steps = true;
  std::optional<size_t> regression;  // a step's row, which is slower than is allowed
  size_t headline = 0;               // that, or the first with a verdict
  std::vector<size_t> causes;        // of the headline's change
  bool causes_are_sure = false;      // or else some only changed most
  double shared = 1;                 // the share of time, on the side that has more, in names that both have
  std::vector<std::string> lone_labels;
  bool counts_lone_labels = false;  // their time is shared out over the other steps, as it fails the gate
  size_t light_runs = 0, detailed_runs = 0;  // by the kind of step that was compared
  Quality quality;
};

DiffResult compare_runs(std::span<const RunProfile> base, std::span<const RunProfile> other,
                        const DiffOptions& options);

}  // namespace opscope
