#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "format/records.hpp"

// A trace directory: whose it is, where its pools lie, and what becomes of those of dead processes.
namespace opscope::format {

// Makes the directory if need be, and gives it to the job. Throws Error if it is another job's, unless
// `overwrite`: then that job's trace, and nothing else, is removed, provided that the job has ended.
void claim_directory(const std::string& directory, const std::string& job_id, bool overwrite = false);

// Undoes a claim under which nothing was recorded.
void release_empty_directory(const std::string& directory);

std::vector<std::string> list_trace_files(const std::string& directory);

// The trace directory itself, unless shared mappings are unsafe there or `wanted` names another place.
// Then it is a directory on local storage that only this user can enter. Throws Error.
std::string choose_pool_directory(const std::string& trace_directory, const std::string& wanted);

// Says how a process ended, or gives nothing to leave its pool for later.
using EndOf = std::function<std::optional<EndRecord>(int64_t pid)>;

// Moves what the pools of dead processes hold into their trace files, and removes those pools.
// A pool that cannot be folded in stays, and readers still find it. Gives how many such are left, the living
// included.
size_t fold_dead_pools(const std::string& trace_directory, const std::string& pool_directory,
                       const EndOf& end_of);

}  // namespace opscope::format
