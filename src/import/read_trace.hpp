#pragma once

#include <filesystem>
#include <vector>

#include "import/reader.hpp"
#include "model/tables.hpp"

namespace opscope {

// Reads files and directory trees of any known format, in parallel. A file that cannot be read beside others
// that can is named in the trace's quality. Throws Error if nothing can be read.
//
// The ranks of a large trace are outlines. With `steps`, those may lack what is far from them.
Trace read_trace(const std::vector<std::filesystem::path>& paths, Progress& progress,
                 std::optional<NumberRange> steps = {});

// Splits a trace without reading its events. Throws Error as read_trace does.
TracePlan plan_portions(const std::vector<std::filesystem::path>& paths);

// What cannot be read is named in the trace's quality, so it may have no rank. Portions whose files state no
// rank are given ranks from 0, so two calls may give the same rank, and must then be made as one.
Trace read_portions(const std::vector<Portion>& portions, Progress& progress,
                    std::optional<NumberRange> steps = {});

}  // namespace opscope
