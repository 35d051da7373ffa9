#pragma once

#include <string_view>

#include "model/tables.hpp"

namespace opscope {

std::string_view class_name(TaskClass task_class);

// The class of a kernel in a format that gives none.
TaskClass classify_kernel(std::string_view name);

}  // namespace opscope
