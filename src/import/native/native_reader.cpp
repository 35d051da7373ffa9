#include "import/native/native_reader.hpp"

namespace opscope {

std::vector<ReadJob> claim_native_files(std::vector<InputFile>& /*files*/) { return {}; }

}  // namespace opscope
