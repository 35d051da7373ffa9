#pragma once

#include "import/reader.hpp"

namespace opscope {

// opscope's own trace files, with the pools beside them.
std::vector<ReadJob> claim_native_files(std::vector<InputFile>& files);

}  // namespace opscope
