#pragma once

#include <map>

#include "analysis/stacks/traced_calls.hpp"
#include "model/rank_steps.hpp"

namespace opscope {

// Where a rank has no steps, the first thread of each main process stands for the thread that runs them.
enum class ThreadRole : uint8_t { steps, other, helper, launcher };

class ThreadRoles {
 public:
  // `rank` is the whole, or an outline.
  explicit ThreadRoles(const Tables& rank);
  ThreadRole of(ProcessId process, int64_t tid, int64_t time_ns) const;

 private:
  const Tables& rank_;
  std::shared_ptr<const StepCensus> census_;
  std::map<std::pair<ProcessId, int64_t>, const std::vector<Interval>*> with_steps_;  // its threads
};

// A sample, with what else is known of its moment.
struct Sighting {
  StackSample sample;
  uint32_t node = 0;  // of its stack; 0 if it was torn
  ThreadRole role = ThreadRole::other;
  ThreadId thread = ThreadId::none;
  ScopeId scope = ScopeId::none;  // the innermost that was open on its thread
  // A library's thread that waits for work, or a launcher. Its time is no part of the job's.
  bool is_idle = false;
};

// The selected samples in the window, thread by thread. Where calls were traced, they are looked at in even
// intervals, as a sampler would have. `rank` is the whole of which `tables` is a piece, or the same. Samples
// up to `since_ns` are left out, and the many frames of imports with them.
std::vector<Sighting> sightings_of(const Tables& tables, const Tables& rank, StackTree& tree,
                                   int64_t since_ns = INT64_MIN);

// For a traced call, whose thread's state is unknown.
bool looks_idle(const StackTree& tree, uint32_t node, ThreadRole role);

// The outermost operator around a scope, as far as no other kind of scope lies between; or the scope itself
// if it is a runtime call with none; or none.
ScopeId operator_around(const Tables& tables, ScopeId scope);

}  // namespace opscope
