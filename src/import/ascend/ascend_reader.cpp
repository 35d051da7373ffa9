#include "import/ascend/ascend_reader.hpp"

namespace opscope {

std::vector<ReadJob> claim_ascend_files(std::vector<InputFile>& /*files*/) { return {}; }

}  // namespace opscope
