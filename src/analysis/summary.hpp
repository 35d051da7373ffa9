#pragma once

#include <string>
#include <vector>

#include "analysis/findings/findings.hpp"
#include "analysis/predict/excerpt.hpp"
#include "analysis/stacks/lines.hpp"
#include "analysis/steps/step_totals.hpp"

namespace opscope {

struct RankSummary {
  int32_t rank = 0;
  uint64_t steps = 0;  // finished, warm-up included
  std::vector<StepStatistics> labels;
  std::vector<DeviceUse> devices;
  std::vector<StepStatistics> detailed_labels;  // where the others are of light steps
  bool splits_light_steps = false;

  // Those whose parts are all known, if any are.
  const std::vector<StepStatistics>& split_labels() const {
    return detailed_labels.empty() || splits_light_steps ? labels : detailed_labels;
  }
};

struct Summary {
  std::string producer;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::vector<RankSummary> ranks;
  std::vector<Finding> findings;  // costliest first

  // Over all ranks.
  StepTotals steps;
  OpsResult ops;
  TasksResult tasks;
  MemoryResult memory;
  bool ops_follow_warmup = false;  // so that start-up does not hide what a step does
  LinesResult lines;               // only where there are samples
  RequestsResult requests;
};

// Each has an entry for the same ranks, in ascending order.
struct JudgedFacts {
  std::vector<RankFacts> ranks;
  std::vector<Symptoms> symptoms;
};

// All that a summary needs of some ranks.
struct SummaryFacts {
  std::string producer;
  Interval extent;
  bool was_cut_off = false;  // a process was killed or is running, which is no loss of what it recorded
  bool ops_follow_warmup = false;
  std::vector<RankSummary> rank_summaries;
  JudgedFacts judged;   // of each rank, or of an even sample of its steps
  JudgedFacts slowest;  // of the ranks that were sampled and have slow steps
  bool has_all_slow = true;
  std::vector<Excerpt> excerpts;  // with the usual cures, of each rank or of none
  StepTotals steps;
  MemoryResult memory;
  OpsResult ops;
  TasksResult tasks;
  LinesResult lines;
  RequestsResult requests;

  // Each of the others has its own ranks.
  static SummaryFacts of_all(std::vector<SummaryFacts> others);
};

// Asks more of each piece while it is loaded, on any core. What it gives is called in the order of the
// pieces.
using AskAlso = std::function<std::function<void()>(const Tables&, const Piece&, const StepsResult&)>;

SummaryFacts summary_facts(const Trace& trace, const AskAlso& ask_also = {});
StepProfile look_at_steps(const Trace& trace, const StepSplit& slow, const StepSplit& typical);

// What a summary asks of the events again, once it knows its findings.
struct SecondLook {
  LookAtSteps at_steps;
  TakeExcerpts take_excerpts;
};

// The trace must outlive it.
SecondLook second_look_at(const Trace& trace);
Summary conclude(SummaryFacts facts, const Quality& quality, const SecondLook& look);

Summary summarise(const Trace& trace, const AskAlso& ask_also = {});

}  // namespace opscope
