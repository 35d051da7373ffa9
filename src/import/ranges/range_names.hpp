#pragma once

#include <string_view>

#include "model/builder.hpp"

// What the name of an NVTX or ROCTx range tells.
namespace opscope {

// "aten::mm" of "aten::mm, seq = 3, op_id = 17, sizes = [[2, 3], [3, 4]]", as PyTorch's emit_nvtx writes it.
std::string_view without_torch_suffix(std::string_view name);

// A row with its name, kind and shape.
ScopeRow range_named(std::string_view name, TablesBuilder& builder);

}  // namespace opscope
