#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "import/ascend/file_kind.hpp"
#include "import/ascend/task_table.hpp"
#include "import/reader.hpp"

namespace opscope::ascend {

struct RecordingFile {
  std::filesystem::path path;
  uint64_t stored_bytes = 0;
  FileKind kind = FileKind::other;
  std::optional<int32_t> device;  // from the name of its directory
};

// The files that one process wrote from one start of the profiler to its stop.
struct Recording {
  std::optional<int32_t> rank;       // without one, its device's number is its rank
  std::vector<RecordingFile> files;  // in the order of their kinds
};

// Adds a table of any known kind. `device` is for rows that name none.
void add_table(const std::string& name, csv::Table& table, int32_t device, TaskTables& tasks,
               TablesBuilder& builder);

// A file that cannot be read is named in the quality. Throws Error if none can.
Tables read_recording(const Recording& recording, Progress& progress);

}  // namespace opscope::ascend
