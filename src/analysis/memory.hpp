#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// One allocator of one rank: the host's, or a device's.
struct MemoryUse {
  // Where memory was allocated. Any may be empty. `scope` is the one around the operator, where that has no
  // layer.
  struct Place {
    std::string layer, scope, op;
    bool is_backward = false;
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
  };

  struct Grower {
    Place place;
    int64_t bytes_per_step = 0;
    int64_t bytes = 0;  // that it holds after the last step
  };

  int32_t rank = 0;
  int32_t device = Allocation::kHost;
  uint64_t allocations = 0;
  int64_t peak_bytes = -1;
  int64_t peak_ns = 0;
  std::optional<int64_t> peak_step;
  Place peak_place;
  std::vector<Holder> holders;  // at the peak, largest first
  int64_t earlier_bytes = 0;    // of the peak, what was allocated before the trace begins
  int64_t end_bytes = 0;
  std::vector<Step> steps;
  std::optional<int64_t> growth_bytes_per_step;  // after warm-up, where there are two such steps
  std::vector<Grower> growers;                   // that gain in most steps, fastest first
};

std::vector<MemoryUse> analyse_memory(const Tables& tables);

}  // namespace opscope
