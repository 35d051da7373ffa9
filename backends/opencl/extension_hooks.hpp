#pragma once

#include "commands.hpp"

namespace opscope::opencl {

// An extension's functions are called through pointers that the program asks for, and not through the layers.
// This replaces the calls that give those pointers, so that work is never missing without a word. `next` must
// be set.
void hook_extensions(cl_icd_dispatch& table);

}  // namespace opscope::opencl
