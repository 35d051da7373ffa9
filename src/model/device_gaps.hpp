#pragma once

#include "model/tables.hpp"

namespace opscope {

// Marks the steps that a gap of their own process touches.
void mark_steps_in_gaps(Tables& tables);

// The gaps of all the rank's processes.
std::vector<Interval> device_gap_times(const Tables& tables);

}  // namespace opscope
