#include "analysis/scopes/name_families.hpp"

#include <algorithm>
#include <cctype>

namespace opscope {

// Words of hexadecimal digits count too, if they are long enough to be a part of a UUID.
std::string family_of(std::string_view name) {
  std::string family;
  while (!name.empty()) {
    const auto* const end =
        std::ranges::find_if(name, [](unsigned char at) { return std::isalnum(at) == 0; });
    const std::string_view word = name.substr(0, std::max<size_t>(end - name.begin(), 1));
    const bool is_number =
        word.find_first_of("0123456789") != std::string_view::npos ||
        (word.size() >= 4 && word.find_first_not_of("abcdefABCDEF") == std::string_view::npos);
    family += is_number ? "*" : word;
    name.remove_prefix(word.size());
  }
  return family;
}

}  // namespace opscope
