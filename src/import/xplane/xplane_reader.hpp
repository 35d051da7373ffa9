#pragma once

#include <string_view>

#include "import/reader.hpp"

namespace opscope {

// The .xplane.pb files of JAX and TensorFlow. The Chrome traces written beside one repeat it, and are left
// out.
std::vector<ReadJob> claim_xplane_files(std::vector<InputFile>& files);

// `name` is for messages. Throws Error if no event can be read.
Tables read_xplane(const std::string& name, std::string_view bytes);

}  // namespace opscope
