#pragma once

#include <string_view>

#include "model/builder.hpp"

// API calls and tasks, as Nsight Systems and rocprofv3 both list them.
namespace opscope {

// Rows with a name and what follows from it.
ScopeRow call_named(std::string_view name, TablesBuilder& builder);
TaskRow kernel_named(std::string_view name, TablesBuilder& builder);

// Links the tasks to their launches, marks the calls that a copy blocked, and makes a collective of each
// communication kernel.
void finish_gpu_work(TablesBuilder& builder);

}  // namespace opscope
