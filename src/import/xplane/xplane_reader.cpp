#include "import/xplane/xplane_reader.hpp"

namespace opscope {

std::vector<ReadJob> claim_xplane_files(std::vector<InputFile>& /*files*/) { return {}; }

}  // namespace opscope
