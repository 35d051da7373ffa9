#pragma once

#include "analysis/memory/memory.hpp"
#include "report/output.hpp"

namespace opscope {

// `start_ns` is the trace's first event.
std::string report_memory(const std::vector<MemoryUse>& uses, int64_t start_ns, const Quality& quality,
                          const Output& output);

}  // namespace opscope
