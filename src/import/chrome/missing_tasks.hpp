#pragma once

#include "model/tables.hpp"

// What a profiler failed to record of a device must not pass for idle time.
namespace opscope::chrome {

// Counts the launches whose kernels are not in the trace, and makes a gap of the time in which each may have
// run. `explained` of them have been counted already. The tables are finished.
void mark_lost_tasks(Tables& tables, uint64_t explained);

// Makes a gap of the time between two profiling cycles of one file: steps are skipped, and nothing happens.
void mark_skipped_steps(Tables& tables);

}  // namespace opscope::chrome
