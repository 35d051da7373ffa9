#pragma once

#include "analysis/findings/findings.hpp"

namespace opscope {

// One rank, as the findings judge it.
struct JudgedRank {
  const RankFacts& facts;
  const Symptoms& symptoms;
  StepChoice choice;
  std::span<const StepSplit* const> turns;  // the judged steps, each with the time since the one before
  double cores = 0;                         // that it kept busy over its usual steps
};

// Whether both are there, and name one function.
bool have_one_source(const Finding* one, const Finding* other);

// Adds the findings that rest on stacks and usage to those of the rank at `place`, and gives each its source.
void find_causes_in_code(std::span<const JudgedRank> ranks, size_t place, std::vector<Finding>& found);

// Time that two findings would both claim stays with the one that says more. The function above ends with it.
void drop_repeats(std::vector<Finding>& found);

}  // namespace opscope
