#pragma once

#include <string_view>
#include <vector>

#include "import/chrome/json_value.hpp"
#include "model/element_type.hpp"

namespace opscope::chrome {

// NumPy's name where the type has one, and otherwise the producer's own.
inline std::string_view element_name(std::string_view spelling) {
  const std::string_view name = element_type_name(spelling);
  return !name.empty() ? name : spelling.substr(spelling.starts_with("c10::") ? 5 : 0);
}

// The numbers in an array. One that is not a number, such as a symbolic size, gives -1.
inline std::vector<int64_t> read_dimensions(JsonValue array) {
  std::vector<int64_t> dimensions;
  array.for_each_element([&](JsonValue size) { dimensions.push_back(size.integer().value_or(-1)); });
  return dimensions;
}

}  // namespace opscope::chrome
