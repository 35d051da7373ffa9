#pragma once

#include <string_view>

#include "import/chrome/producers.hpp"

namespace opscope::test {

inline chrome::ReadBytes bytes_from(std::string_view text) {
  return [text](std::span<char> into) mutable {
    const size_t count = text.copy(into.data(), into.size());
    text.remove_prefix(count);
    return count;
  };
}

// Reads a Chrome trace with the handler that its text calls for.
inline Tables read_chrome(std::string_view text) {
  const auto timeline = chrome::timeline_for(text);
  timeline->read("trace.json", bytes_from(text));
  return timeline->finish();
}

}  // namespace opscope::test
