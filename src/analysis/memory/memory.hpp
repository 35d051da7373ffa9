#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/stacks/stack_tree.hpp"
#include "model/tables.hpp"

namespace opscope {

// One allocator of one rank: the host's, or a device's.
struct MemoryUse {
  // Where memory was allocated. Any may be empty. `scope` is the one around the operator, where that has no
  // layer.
  struct Place {
    std::string layer, scope, op;
    bool is_backward = false;
    std::optional<Source> source;  // a snapshot has only this
  };

  struct Holder {
    Place place;
    int64_t bytes = 0;
    int64_t blocks = 0;
  };

  struct Step {
    int64_t index = 0;
    int64_t peak_bytes = 0;
    int64_t end_bytes = 0;
    std::optional<int64_t> growth_bytes;  // since the step before
    bool is_warm = false;                 // it is no warm-up, and no stub
  };

  struct Grower {
    Place place;
    int64_t bytes_per_step = 0;
    int64_t bytes = 0;  // that it holds after the last step
  };

  struct Level {
    int64_t time_ns = 0;
    int64_t bytes = 0;
  };

  // As in AllocatorState.
  struct Reserve {
    int64_t reserved_bytes = 0, allocated_bytes = 0, stranded_bytes = 0, largest_free_bytes = 0, segments = 0;
  };

  struct Failure {
    int64_t time_ns = 0, requested_bytes = 0, device_free_bytes = kUnknown;
    Reserve reserve;
    std::optional<Source> source;
    std::vector<Source> stack;
  };

  // What a snapshot tells.
  struct Allocator {
    bool is_timed = true;
    int64_t peak_reserved_bytes = 0, reserved_at_peak_bytes = 0;
    Reserve at_end;
    std::vector<Failure> failures;  // the last few
    std::vector<Level> curve;       // of reserved bytes
  };

  int32_t rank = 0;
  ProcessId process = ProcessId::none;
  int32_t device = Allocation::kHost;
  uint64_t allocations = 0;
  int64_t peak_bytes = -1;
  int64_t peak_ns = 0;
  std::optional<int64_t> peak_step;
  Place peak_place;
  std::vector<Holder> holders;  // at the peak, largest first
  int64_t earlier_bytes = 0;    // of the peak, what was allocated before the trace begins
  int64_t end_bytes = 0;
  PackedRows<Step> steps;
  std::optional<int64_t> growth_bytes_per_step;  // after warm-up, where there are two such steps
  std::vector<Grower> growers;                   // that gain in most steps, fastest first
  std::vector<Level> curve;  // the least and the most of each of some hundreds of stretches
  std::optional<Allocator> allocator;
};

// Whether bytes that rose and fell so often from step to step are a leak. A cache that fills once, and a
// batch whose size varies, are none.
inline bool keeps_growing(int64_t rises, int64_t falls, int64_t changes) {
  return rises >= 2 && 3 * rises >= changes && 4 * falls < rises;
}

// A piece does not know who holds what was allocated before it. So of merged pieces, the steps, the peak and
// the curve hold, and the growers are those of the first piece that has any.
struct MemoryResult {
  std::vector<MemoryUse> uses;

  void merge(MemoryResult later);
};

MemoryResult analyse_memory(const Tables& tables);
// The same as that of each whole rank, but it holds only a few windows at a time.
MemoryResult follow_memory(const Trace& trace);

}  // namespace opscope
