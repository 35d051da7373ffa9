#pragma once

#include <string_view>
#include <vector>

namespace opscope::test {

// What lies between the bytes F5 F6, which no UTF-8 text holds. There is always one part.
inline std::vector<std::string_view> parts_of(std::string_view input) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = input.find("\xF5\xF6")) != std::string_view::npos; input.remove_prefix(at + 2)) {
    parts.push_back(input.substr(0, at));
  }
  parts.push_back(input);
  return parts;
}

}  // namespace opscope::test
