#pragma once

#include <span>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

// What follows from light mode, in which only some steps have their operators and tasks.
namespace opscope {

// Whether there are enough light steps to judge a run by them. A run may end just after it has turned light.
inline bool light_steps_suffice(size_t light, size_t detailed) {
  return light > 0 && light >= std::min<size_t>(detailed, 100);
}

// Of the steps that are selected. `rank` may be an outline, and is not a piece.
Quality::Detail count_detail(const Tables& rank, Interval selected);

// The time in which operators were not recorded.
Coverage light_time(const Tables& rank);
// Makes steps that were not the recorder's own light or detailed, by the time that light_time() gave.
void tell_light_from_detailed(Tables& rank, const Coverage& light, bool keeps_tasks);

// The time in which devices may have worked unrecorded, and which is so neither busy nor idle.
Coverage unseen_device_time(const Tables& tables);

}  // namespace opscope
