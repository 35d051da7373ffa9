#pragma once

#include "import/reader.hpp"

namespace opscope {

// The timelines and tables of msprof, torch_npu and MindSpore, as one job for each recording.
std::vector<ReadJob> claim_ascend_files(std::vector<InputFile>& files);

}  // namespace opscope
