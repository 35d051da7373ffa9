#pragma once

#include "import/reader.hpp"

namespace opscope {

// The databases of msprof and torch_npu, with the text files that repeat them.
std::vector<ReadJob> claim_ascend_databases(std::vector<InputFile>& files);

}  // namespace opscope
