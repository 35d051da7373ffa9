#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "model/tables.hpp"

// Gives ranks to files that state none.
namespace opscope {

// The 3 of "trace_rank3.json". Only the last part of the path counts.
std::optional<int32_t> rank_in_name(const std::filesystem::path& path);

// Sets the worker of `tables` from its host, its busiest process and its file's name. If it has no rank, it
// gets the one in that name, or else that of a directory above it such as "rank3".
void identify_worker(Tables& tables, const std::filesystem::path& path);

// Among the sources that have a worker: drops copies, and gives each worker that has no rank the lowest one
// that is free. Files that overlap in time are different workers, whatever they are called.
void assign_ranks(std::vector<Tables>& sources, Quality& quality);

}  // namespace opscope
