#pragma once

#include <functional>
#include <span>

#include "model/tables.hpp"

namespace opscope {

// Kernels that follow each other on a stream, and each do little but read and write whole tensors.
struct FusableRun {
  std::span<const TaskId> tasks;
  int64_t time_ns = 0;
  int64_t saved_ns = 0;  // by one kernel in their place
};

// The run lasts only for the call.
void for_each_fusable_run(const Tables& tables, const std::function<void(const FusableRun&)>& visit);

}  // namespace opscope
