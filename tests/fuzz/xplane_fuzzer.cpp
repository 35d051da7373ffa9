// Any bytes as an XPlane file.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/xplane/xplane_reader.hpp"
#include "import/xplane/xspace.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  opscope::xplane::begins_space({data, size});
  try {
    opscope::test::require_linked(opscope::read_xplane("host.xplane.pb", {data, size}));
  } catch (const opscope::Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
