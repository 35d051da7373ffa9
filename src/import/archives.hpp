#pragma once

#include <string>
#include <vector>

#include "import/reader.hpp"

namespace opscope {

// Keeps archives from the readers, which would take one for its first member. Throws Error for one that the
// user named, and gives the reason for the first of the others, or nothing.
std::string set_archives_aside(std::vector<InputFile>& files);

}  // namespace opscope
