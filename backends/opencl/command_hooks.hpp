#pragma once

#include "commands.hpp"

namespace opscope::opencl {

// Replaces the calls that queue work, wait for it or compile with ones that record them. `next` must be set.
void hook_commands(cl_icd_dispatch& table);

}  // namespace opscope::opencl
