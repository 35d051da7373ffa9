#pragma once

#include "model/tables.hpp"

namespace opscope::chrome {

// Takes out the tasks whose times the rest of the trace contradicts, with a note, and gives how many of them
// had a launch. The tasks have their launches, and the builder has not finished.
uint64_t set_impossible_tasks_aside(Tables& tables);

}  // namespace opscope::chrome
