#pragma once

#include <functional>
#include <span>
#include <string_view>

namespace opscope {

// Fills its argument and gives the count, which is short only at the end.
using ReadBytes = std::function<size_t(std::span<char>)>;

// For input that is in memory, such as a file's head. `text` must outlive the result.
inline ReadBytes bytes_from(std::string_view text) {
  return [text](std::span<char> into) mutable {
    const size_t count = text.copy(into.data(), into.size());
    text.remove_prefix(count);
    return count;
  };
}

}  // namespace opscope
