// Any bytes as the tables of one Ascend recording, with a form feed between them.
#include "base/error.hpp"
#include "base/text.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/ascend/recording.hpp"

using namespace opscope;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  constexpr size_t kMaxTables = 4;
  TablesBuilder builder("Ascend");
  ascend::TaskTables tasks(builder);
  std::vector<std::string_view> texts = split({data, size}, '\f');
  texts.resize(std::min(texts.size(), kMaxTables));
  for (const std::string_view text : texts) {
    csv::Table table(bytes_from(text), ascend::is_known_table);
    try {
      ascend::add_table("table.csv", table, 0, tasks, builder);
    } catch (const Error&) {
      // Refusing is a right answer.
    }
  }
  tasks.finish();
  test::require_linked(std::move(builder).finish());
  return 0;
}
