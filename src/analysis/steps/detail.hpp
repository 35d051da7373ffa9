#pragma once

#include <span>

#include "analysis/coverage.hpp"
#include "model/rank_steps.hpp"

// What follows from light mode, in which only some steps have their operators and tasks.
namespace opscope {

// Of the steps that are selected. `rank` may be an outline, and is not a piece.
Quality::Detail count_detail(const Tables& rank, Interval selected);

// The time in which operators were not recorded.
Coverage light_time(const Tables& rank);
// Makes steps that were not the recorder's own light or detailed, by the time that light_time() gave.
void tell_light_from_detailed(Tables& rank, const Coverage& light, bool keeps_tasks);

// The time in which devices may have worked unrecorded, and which is so neither busy nor idle.
Coverage unseen_device_time(const Tables& tables);

}  // namespace opscope
