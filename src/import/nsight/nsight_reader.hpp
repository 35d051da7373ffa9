#pragma once

#include "import/reader.hpp"

namespace opscope {

// Nsight Systems' SQLite exports.
std::vector<ReadJob> claim_nsight_files(std::vector<InputFile>& files);

// How to export the file, if it is Nsight Systems' own report, which only NVIDIA's tools can read. Else
// empty.
std::string why_nsight_report(const InputFile& file);

}  // namespace opscope
