#pragma once

#include "import/reader.hpp"

namespace opscope {

std::vector<ReadJob> claim_native_files(std::vector<InputFile>& files);

}  // namespace opscope
