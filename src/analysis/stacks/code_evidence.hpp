#pragma once

#include "analysis/stacks/blame.hpp"

// The evidence of the findings that rest on stacks and usage.
namespace opscope {

struct HostCode {
  int64_t error_ns = 0;        // of the cost, which is sampled
  bool has_small_ops = false;  // much of the time is in operators that do next to nothing
  bool is_collecting = false;
  int64_t waiting_ns = 0;   // of the cost
  int64_t backward_ns = 0;  // of the cost: what its small operators add to the backward pass
  // Its time is in real operators, which the backward pass does not go through.
  // Where its time is in real operators, why those are no part of training.
  enum class Operators : uint8_t { none, outside_passes, outweigh_backward } operators = Operators::none;
  std::optional<Blame> next;  // the function with the most time after it
};

struct HostWait {
  int64_t error_ns = 0;
  ThreadState state = ThreadState::waiting;
  bool is_queue = false;
  int64_t running_ns = 0;        // of the cost
  std::optional<Source> waiter;  // where the finding's source is what it waits for
  // What another thread or a helper did meanwhile.
  std::optional<Blame> other;
  bool other_is_helper = false, other_waits = false;
};

struct StepDrift {
  int64_t first_ns = 0, last_ns = 0;  // the medians of the first and the last quarter of the steps
  int64_t first_index = 0, last_index = 0;
};

struct CpuStarved {
  enum class Cause : uint8_t { threads, throttling, gil };

  Cause cause = Cause::threads;
  int64_t cores = 0;
  double ready_threads = 0;  // that ran or could have, on average
  int64_t throttled_ns = 0;
};

}  // namespace opscope
