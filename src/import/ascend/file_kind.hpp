#pragma once

#include <string_view>

#include "import/csv/table.hpp"

namespace opscope::ascend {

// In the order in which a recording's files are read.
enum class FileKind : uint8_t {
  framework_timeline,  // torch_npu's or MindSpore's trace_view.json, which holds all of msprof's timeline
  msprof_timeline,
  display_timeline,
  task_table,
  cache_table,
  block_table,
  memory_level_table,
  other,
};

FileKind kind_of_table(const csv::Header& header);
inline bool is_known_table(const csv::Header& header) { return kind_of_table(header) != FileKind::other; }

// The arguments are those of InputFile.
FileKind kind_of_file(std::string_view head, bool named);

}  // namespace opscope::ascend
