#pragma once

#include <string_view>

#include "import/chrome/producers.hpp"

namespace opscope::test {

// Reads a Chrome trace with the handler that its text calls for.
inline Tables read_chrome(std::string_view text) {
  const auto timeline = chrome::timeline_for(text);
  timeline->read("trace.json", bytes_from(text));
  return timeline->finish();
}

}  // namespace opscope::test
