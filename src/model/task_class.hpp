#pragma once

#include <string_view>

#include "model/tables.hpp"

namespace opscope {

std::string_view class_name(TaskClass task_class);

// The class of a kernel in a format that gives none.
TaskClass classify_kernel(std::string_view name);

// Whether the call that launched a copy of this name returned only when the copy was done, even if the call
// is named "Async". That holds for a copy to pageable memory.
bool copy_blocks_its_call(std::string_view name);

}  // namespace opscope
