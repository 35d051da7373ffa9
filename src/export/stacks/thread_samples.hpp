#pragma once

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// A trace's stacks, thread by thread and in the order of time. Idle threads are left out.
struct ThreadSamples {
  // Samples that follow each other with one stack and one state.
  struct Run {
    uint32_t node = 0;
    ThreadState state = ThreadState::running;
    int64_t count = 0, duration_ns = 0;
  };

  struct Thread {
    int32_t rank = 0;
    bool is_helper = false;
    int64_t pid = 0, tid = 0;

    auto operator<=>(const Thread&) const = default;  // NOLINT(modernize-use-nullptr): a false report
  };

  StackTree tree;
  std::map<Thread, std::vector<Run>> runs;

  void merge(ThreadSamples later);
};

// Throws Error if the trace has no stacks.
ThreadSamples thread_samples_of(const Trace& trace);

}  // namespace opscope
