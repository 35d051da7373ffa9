// Any bytes as a Chrome trace, through the parser and the producers' handlers. The tables must be sound.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/chrome/producers.hpp"

using namespace opscope;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text(data, size);
  chrome::may_be_trace(text);
  try {
    const auto timeline = chrome::timeline_for(text);
    timeline->read("trace.json", bytes_from(text));
    for (const Tables& rank : timeline->finish_ranks()) test::require_linked(rank);
  } catch (const Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
