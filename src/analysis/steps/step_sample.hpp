#pragma once

#include "analysis/coverage.hpp"
#include "analysis/pieces.hpp"

// Findings and the straggler are judged from a row for each step. Where those would not fit, a sample of the
// steps is judged. docs/scale.md says what follows from that.
namespace opscope {

bool is_judged_by_sample(const Trace& trace, const Tables& rank);

struct StepSample {
  // Stretches of steps from all over the run, which are the same on every rank.
  std::vector<Piece> even;
  // The slowest steps, which `even` may miss, with others to hold them against. Their pieces have yet others.
  std::vector<Piece> slow;
  Coverage slow_time;
  bool has_all_slow = true;
  // The usual steps of the run, each with the time since the one before.
  uint64_t run_steps = 0;
  int64_t run_ns = 0;
};

StepSample sample_steps(const Trace& trace, size_t place);

// Of each rank, all its pieces or the even ones of its sample.
std::vector<Piece> judged_pieces(const Trace& trace);

}  // namespace opscope
