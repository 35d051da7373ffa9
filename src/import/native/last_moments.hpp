#pragma once

#include "model/tables.hpp"

namespace opscope {

// Where the tables have over so many events, leaves those that tell where the process is: open scopes,
// launches that have no task yet, and the newest others.
void keep_last_moments(Tables& tables, size_t most_events);

}  // namespace opscope
