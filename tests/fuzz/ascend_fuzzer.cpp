// Any bytes as an Ascend or MindSpore timeline. After a form feed comes a table of the same recording.
#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/ascend/display_timeline.hpp"
#include "import/ascend/recording.hpp"
#include "import/ascend/timeline.hpp"

using namespace opscope;

namespace {

void read_with_table(std::string_view json, std::string_view table_text) {
  ascend::AscendTimeline timeline(true);
  timeline.read("trace_view.json", bytes_from(json));
  timeline.before_finish([&] {
    ascend::TaskTables tasks(timeline.builder());
    csv::Table table(bytes_from(table_text), ascend::is_known_table);
    ascend::add_table("table.csv", table, 0, tasks, timeline.builder());
    tasks.finish();
  });
  test::require_linked(timeline.finish());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text(data, size);
  const std::string_view json = text.substr(0, text.find('\f'));
  try {
    if (ascend::kind_of_file(json, true) == ascend::FileKind::display_timeline) {
      ascend::DisplayTimeline timeline;
      timeline.read("timeline_display_0.json", bytes_from(json));
      test::require_linked(timeline.finish());
    } else {
      read_with_table(json, text.substr(std::min(json.size() + 1, size)));
    }
  } catch (const Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
