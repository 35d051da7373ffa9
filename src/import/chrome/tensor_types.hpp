#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "import/chrome/json_value.hpp"

namespace opscope::chrome {

struct ElementType {
  std::string_view name;  // NumPy's
  int64_t bytes = 0;
};

// By a producer's name for it, in any letter case. Nothing for a name that is not known.
const ElementType* find_element_type(std::string_view name);
// NumPy's name, or else `name` itself.
std::string_view element_name(std::string_view name);

// The numbers in an array. One that is not a number, such as a symbolic size, gives -1.
std::vector<int64_t> read_dimensions(JsonValue array);

// kUnknown where a size is unknown or the product does not fit.
int64_t tensor_bytes(std::string_view type_name, const std::vector<int64_t>& dimensions);

}  // namespace opscope::chrome
