#pragma once

#include "analysis/status.hpp"

namespace opscope {

// Gives each thread of a process that has not finished its last stack, and each process its last use of
// memory.
void add_last_stacks(const Tables& tables, Column<ProcessId, ProcessStatus>& all);

}  // namespace opscope
