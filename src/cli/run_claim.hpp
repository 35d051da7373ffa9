#pragma once

#include "cli/run_plan.hpp"
#include "format/run_marker.hpp"

namespace opscope {

// Gives the plan's directory to its job, for as long as the marker lives. An id may be used again, so this
// also tells a late member of the job that is there from the first member of a new one. Throws Error, and has
// then removed nothing.
format::RunMarker claim_for_run(const RunPlan& plan, bool overwrite);

}  // namespace opscope
