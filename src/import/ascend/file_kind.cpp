#include "import/ascend/file_kind.hpp"

#include <algorithm>
#include <iterator>

#include "import/ascend/memory_tables.hpp"
#include "import/ascend/task_table.hpp"
#include "import/chrome/parser.hpp"
#include "import/text_match.hpp"

namespace opscope::ascend {
namespace {

FileKind kind_of_timeline(std::string_view head) {
  std::string text;
  std::remove_copy_if(head.begin(), head.end(), std::back_inserter(text), chrome::is_space);
  const auto has_any = [&](std::initializer_list<std::string_view> parts) {
    return contains_any(text, parts);
  };
  // Kineto has the same categories, but its operators carry an external id and its times are numbers.
  if (has_any({R"("Externalid")", R"("externalid")", R"("schemaVersion")"})) return FileKind::other;
  const bool has_queue =
      has_any({R"("cat":"enqueue")", R"("cat":"dequeue")"}) && has_any({R"("correlation_id")"});
  const bool has_operators = has_any({R"("cat":"cpu_op")", R"("cat":"python_function")"}) &&
                             has_any({R"("ts":")", R"("Fwdthreadid")"});
  if (has_queue || has_operators || has_any({R"("name":"MindSpore")", R"("name":"CPUOP")"}))
    return FileKind::framework_timeline;
  if (head.find(R"("Task Type")") != std::string_view::npos ||
      has_any({R"("name":"AscendHardware")", R"("name":"HCCL")", R"("name":"CANN")", R"("name":"AscendCL)",
               R"("cat":"IterationTime")", R"("labels":"NPU)"})) {
    return FileKind::msprof_timeline;
  }
  // MindSpore names its nodes like "Default/MatMul-op4".
  const bool has_nodes = has_any({R"("fullname":")", R"("name":"Default/)"}) && has_any({"-op"});
  if (has_nodes || has_any({R"("scope_level":)", R"("labels":"AICOREOP")", R"("labels":"HostCPUOP")",
                            R"("tid":"GpuOps")", R"("tid":"HostCpuOps")"})) {
    return FileKind::display_timeline;
  }
  return FileKind::other;
}

}  // namespace

FileKind kind_of_table(const csv::Header& header) {
  if (is_task_table(header)) return FileKind::task_table;
  if (is_cache_table(header)) return FileKind::cache_table;
  if (is_block_table(header)) return FileKind::block_table;
  return is_memory_level_table(header) ? FileKind::memory_level_table : FileKind::other;
}

FileKind kind_of_file(std::string_view head, bool named) {
  if (chrome::looks_like_trace(head)) return kind_of_timeline(head);
  const csv::Table table(bytes_from(head), is_known_table);
  if (table.has_header()) return kind_of_table(table.header());
  return named && chrome::may_be_trace(head) ? kind_of_timeline(head) : FileKind::other;
}

}  // namespace opscope::ascend
