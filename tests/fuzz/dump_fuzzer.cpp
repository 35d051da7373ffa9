// Any bytes as a flight-recorder dump or a memory snapshot, pickled or in JSON.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/dumps/dump_reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    opscope::test::require_linked(opscope::read_dump("dump_0", {data, size}));
    opscope::test::require_linked(opscope::outline_dump("dump_0", {data, size}));
  } catch (const opscope::Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
