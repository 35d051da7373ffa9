#include "import/chrome/chrome_reader.hpp"

namespace opscope {

std::vector<ReadJob> claim_chrome_files(std::vector<InputFile>& /*files*/) { return {}; }

}  // namespace opscope
