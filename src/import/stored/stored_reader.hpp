#pragma once

#include "import/reader.hpp"

namespace opscope {

// The files that `opscope convert` writes. Each rank is a job, so damage to one spares the others.
std::vector<ReadJob> claim_stored_files(std::vector<InputFile>& files);

}  // namespace opscope
