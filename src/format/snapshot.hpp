#pragma once

#include <string>

namespace opscope::format {

// Copies the blocks that a running job has written into a new directory, which is a trace of its own and
// appears whole or not at all. Gives its size. Throws Error.
uint64_t copy_snapshot(const std::string& directory, const std::string& destination);

}  // namespace opscope::format
