#pragma once

#include <filesystem>
#include <vector>

#include "model/tables.hpp"

// Gives ranks to files that state none.
namespace opscope {

// Sets the worker of `tables` from its host, its busiest process and its file's name. If it has no rank and
// the name holds one, as in "trace_rank3.json", it gets that rank.
void identify_worker(Tables& tables, const std::filesystem::path& path);

// Among the sources that have a worker: drops copies, and gives each worker that has no rank the lowest one
// that is free. Files that overlap in time are different workers, whatever they are called.
void assign_ranks(std::vector<Tables>& sources, Quality& quality);

}  // namespace opscope
