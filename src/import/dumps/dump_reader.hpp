#pragma once

#include "import/reader.hpp"

namespace opscope {

// PyTorch's flight-recorder dumps and memory snapshots.
std::vector<ReadJob> claim_dump_files(std::vector<InputFile>& files);

// One such file, from its bytes. Throws Error.
Tables read_dump(const std::filesystem::path& path, std::string_view bytes);
// The same, or an outline that has the calls that `status` needs: all but the middle of each run of finished
// ones.
Tables outline_dump(const std::filesystem::path& path, std::string_view bytes);

bool is_pickled_dump(std::string_view head);

}  // namespace opscope
