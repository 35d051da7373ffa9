#pragma once

#include <memory>

#include "analysis/ranks/ranks.hpp"

namespace opscope {

// A step of one rank, and for how long in it the typical other rank waited for this one.
struct LateStep {
  const StepSplit* step;
  int64_t late_ns = 0;
  int64_t awaited_ns =
      0;  // that, and the time in which they worked on beside a collective that it was late for
  // The steps of all the ranks, itself too, in the collective that it was latest for. Null if it had none.
  std::shared_ptr<const std::vector<const StepSplit*>> peers;
  // How long it waited where it came before the typical other rank; and the peers in the collective where
  // that was longest.
  int64_t early_ns = 0;
  std::shared_ptr<const std::vector<const StepSplit*>> awaited_peers;
};

// The rank that keeps the others waiting in many steps, and whose own work explains that. A rank that is
// late only because it waited for another does not count. `steps` has each rank's usual steps.
std::optional<RanksResult::Straggler> find_straggler(std::span<const RankFacts* const> ranks,
                                                     std::span<const std::vector<LateStep>> steps);
// Where most ranks are late alike, the typical one waits for nobody. This gives the straggler's mirror image:
// a rank that waits in many steps, as it has less work. Its `late_ns` is how much longer it waits.
std::optional<RanksResult::Straggler> find_early_rank(std::span<const RankFacts* const> ranks,
                                                      std::vector<std::vector<LateStep>> steps);

}  // namespace opscope
