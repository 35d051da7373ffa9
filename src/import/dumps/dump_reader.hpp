#pragma once

#include "import/reader.hpp"

namespace opscope {

// PyTorch's flight-recorder dumps and memory snapshots.
std::vector<ReadJob> claim_dump_files(std::vector<InputFile>& files);

// One such file, from its bytes. Throws Error.
Tables read_dump(const std::filesystem::path& path, std::string_view bytes);

}  // namespace opscope
