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

}  // namespace opscope
