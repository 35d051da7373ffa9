#pragma once

#include "import/reader.hpp"

namespace opscope {

// The timelines and tables of msprof, torch_npu and MindSpore, as one job for each recording.
std::vector<ReadJob> claim_ascend_files(std::vector<InputFile>& files);

// For a timeline that was not claimed, because only its later events show what it is.
Tables read_ascend_timeline(const std::filesystem::path& path, Progress& progress);

}  // namespace opscope
