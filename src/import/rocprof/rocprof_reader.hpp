#pragma once

#include "import/reader.hpp"

namespace opscope {

// rocprofv3's databases, JSON results and CSV tables. Of one process's several forms, the first of those.
std::vector<ReadJob> claim_rocprof_files(std::vector<InputFile>& files);

}  // namespace opscope
