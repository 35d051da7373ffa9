#pragma once

#include <map>

#include "analysis/memory/memory.hpp"

// What a memory snapshot adds to allocations.
namespace opscope {

// The line to blame for a stack: the innermost of own code, or else outside PyTorch, or else any.
std::optional<Source> blamed_source(const Tables& tables, FrameId innermost);

// Nothing if the tables have no snapshot of the device. The curve is not thinned.
std::optional<MemoryUse::Allocator> describe_allocator(const Tables& tables, int32_t device, int64_t peak_ns);

}  // namespace opscope
