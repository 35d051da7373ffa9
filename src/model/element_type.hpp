#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace opscope {

// NumPy's name for an element type as XLA ("f32"), TensorFlow ("half"), CANN ("DT_BF16"), MindSpore
// ("NUMBER_TYPE_INT32") or PyTorch ("long int") spells it. Empty for anything else.
std::string_view element_type_name(std::string_view spelling);

// Takes "32, 64". A size that is no number, as a symbolic one, gives kUnknown.
std::vector<int64_t> parse_sizes(std::string_view list);

// The size of a tensor whose element type has NumPy's name, or kUnknown.
int64_t tensor_bytes(std::string_view element_type, std::span<const int64_t> dimensions);

}  // namespace opscope
