// Any bytes as rocprofv3's JSON results, and as one of its tables.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/rocprof/csv_tables.hpp"
#include "import/rocprof/json_results.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace rocprof = opscope::rocprof;
  try {
    for (const opscope::Tables& process : rocprof::read_json_results("results.json", {data, size}))
      opscope::test::require_linked(process);
    opscope::csv::Table table(opscope::bytes_from({data, size}), rocprof::is_rocprof_header);
    rocprof::CsvTables tables;
    tables.add("trace.csv", table);
    opscope::test::require_linked(std::move(tables).finish());
  } catch (const opscope::Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
