#pragma once

#include "import/reader.hpp"

namespace opscope {

// The timelines and tables of msprof, torch_npu and MindSpore, as one job for each recording.
std::vector<ReadJob> claim_ascend_files(std::vector<InputFile>& files);

// The directory of the recording that a file belongs to, and the rank that its name or its side files give.
std::filesystem::path ascend_recording_root(const std::filesystem::path& file);
std::optional<int32_t> ascend_rank_of(const std::filesystem::path& root);
// Whether its directory is one that the profilers export text to.
bool lies_in_ascend_output(const std::filesystem::path& file);

// For a timeline that was not claimed, because only its later events show what it is.
Tables read_ascend_timeline(const std::filesystem::path& path, Progress& progress);

}  // namespace opscope
