#pragma once

#include <span>
#include <string>

#include "model/tables.hpp"

namespace opscope {

struct ExportRequest {
  std::string format;  // "perfetto", "chrome", "csv", "folded", "pprof", "speedscope" or "data"
  std::string path;
  std::string table = "events";  // for CSV: that, or one of kEventTables
  std::string weight = "host";   // for folded stacks: or "device"
};

struct Exported {
  uint64_t count = 0;
  std::string_view noun;  // of what was counted
  uint64_t bytes = 0;
};

// Throws Error if writing to `path` would replace one of the files that were read, or add to them.
void check_not_input(const std::string& path, std::span<const std::string> inputs);

// Writes whole or not at all, and throws Error.
Exported export_trace(const Trace& trace, const ExportRequest& request);

Exported export_perfetto(const Trace& trace, const std::string& path);
// One file; or one for each rank, if the path is a directory or ends in a slash.
Exported export_chrome(const Trace& trace, const std::string& path);
Exported export_csv(const Trace& trace, const std::string& path, std::string_view table);
Exported export_folded(const Trace& trace, const std::string& path, bool by_device_time);
// These two hold Python's stacks, without idle threads.
Exported export_pprof(const Trace& trace, const std::string& path);
Exported export_speedscope(const Trace& trace, const std::string& path);
// Makes a directory with a file for each rank, device and tag, which holds that tag's reports one after
// another in time order, and an index.csv that tells the reports apart.
Exported export_tagged_data(const Trace& trace, const std::string& path);

}  // namespace opscope
