#pragma once

#include "import/dumps/pickle.hpp"
#include "model/tables.hpp"

namespace opscope::dumps {

// What torch.cuda.memory._dump_snapshot wrote, or its counterpart for another device.
Tables read_memory_snapshot(const std::string& path, pickle::Value snapshot);

}  // namespace opscope::dumps
