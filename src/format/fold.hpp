#pragma once

#include <functional>
#include <optional>
#include <string>

#include "format/records.hpp"

// What becomes of the pools of dead processes.
namespace opscope::format {

// Says how a process ended, or gives nothing to leave its pool for later.
using EndOf = std::function<std::optional<EndRecord>(int64_t pid)>;

// Moves what the pools of dead processes hold into their trace files, and removes those pools.
// A pool that cannot be folded in stays, and readers still find it. Gives how many such are left, the living
// included.
size_t fold_dead_pools(const std::string& trace_directory, const std::string& pool_directory,
                       const EndOf& end_of);

// For a directory that holds other traces' pools too. One whose process is dead goes into its trace, or, a
// day after that trace has gone, is removed.
void clear_orphan_pools(const std::string& pool_directory);

}  // namespace opscope::format
