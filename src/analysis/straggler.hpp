#pragma once

#include "analysis/ranks.hpp"

namespace opscope {

// A step of one rank, and the most by which the rank arrived at a collective after the typical other rank in
// it.
struct LateStep {
  const StepSplit* step;
  int64_t late_ns = 0;
  bool has_collective = false;
};

// The rank that keeps the others waiting step after step, and whose own work explains that. A rank that is
// late only because it waited for another does not count. `steps` has each rank's usual steps.
std::optional<RanksResult::Straggler> find_straggler(std::span<const RankFacts* const> ranks,
                                                     std::span<const std::vector<LateStep>> steps);

}  // namespace opscope
