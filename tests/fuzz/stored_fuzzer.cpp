// Any bytes as the payloads of an .optables file's blocks, whose checksums would stop a mutated file at the
// door. The bytes F5 F6 part the input: the trace's stream, and then a rank's, each with its name first.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "fuzz/parts.hpp"
#include "support/stored_file.hpp"

using namespace opscope;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    test::require_linked(test::read_stored_payloads(test::parts_of({data, size})));
  } catch (const Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
