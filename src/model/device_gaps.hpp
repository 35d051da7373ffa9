#pragma once

#include "model/tables.hpp"

namespace opscope {

// Marks the steps that a gap of their own process touches. Light steps lose nothing by a light gap.
void mark_steps_in_gaps(Tables& tables);

// The gaps of all the rank's processes, but for the light ones.
std::vector<Interval> device_gap_times(const Tables& tables);

// The light gaps of the rank's main processes, by their starts.
enum class Lacking : bool { operators, tasks };
std::vector<Interval> light_gap_times(const Tables& tables, Lacking lacking = Lacking::operators);

}  // namespace opscope
