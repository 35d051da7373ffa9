#pragma once

#include <span>

#include "analysis/steps/steps.hpp"

// Keeps a rank's collectives to a bound, by a choice that is the same on every rank. docs/scale.md says what
// follows from that.
namespace opscope {

struct RankCollectives;

// How often they were halved. Each halving keeps a part of what was kept, so ranks that halve by themselves
// still share the smallest of their samples.
struct Thinning {
  int of_steps = 0;      // which keep all of theirs, or none
  int within_steps = 0;  // or within the run, where it has no steps

  bool is_any() const { return of_steps + within_steps > 0; }
  int64_t in_a_step() const { return int64_t{1} << within_steps; }
  int64_t in_all() const { return in_a_step() << of_steps; }
};

// Of one rank.
size_t most_collectives(int32_t world_size);
// Call it whenever more have come. `steps` are the rank's so far.
void thin(RankCollectives& own, std::span<const StepSplit> steps, int32_t world_size);
// Leaves those that `own.thinning` keeps.
void keep_thinned(RankCollectives& own, std::span<const StepSplit> steps);

}  // namespace opscope
