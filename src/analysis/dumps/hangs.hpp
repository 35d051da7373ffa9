#pragma once

#include "analysis/status.hpp"

namespace opscope {

// Whether the trace is of flight-recorder dumps, which list the collectives that ranks asked for.
bool has_dumps(const Trace& trace);

// Who waits for whom, by those lists.
StatusResult analyse_hang(const Trace& trace);

}  // namespace opscope
