#pragma once

#include <vector>

#include "model/tables.hpp"

namespace opscope {

// Makes a trace from the tables of many sources. Those of one rank are joined in time order; a source
// that names no rank belongs to rank 0.
Trace join_ranks(std::vector<Tables> sources);

}  // namespace opscope
