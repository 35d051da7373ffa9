#pragma once

#include <map>

#include "import/csv/table.hpp"
#include "import/rocprof/records.hpp"

namespace opscope::rocprof {

// In the order in which a process's tables are read.
enum class CsvKind : uint8_t { agents, calls, kernels, copies, other };

CsvKind kind_of_csv(const csv::Header& header);
inline bool is_rocprof_header(const csv::Header& header) { return kind_of_csv(header) != CsvKind::other; }

// The tables of one process.
class CsvTables {
 public:
  Quality& quality() { return records_.builder().quality(); }

  // Throws Error for a table whose times have been rounded.
  void add(const std::string& path, csv::Table& table);
  Tables finish() && { return std::move(records_).finish(""); }

 private:
  void add_agents(csv::Table& table);
  void add_calls(const std::string& path, csv::Table& table);
  void add_tasks(const std::string& path, csv::Table& table, bool are_copies);
  std::optional<int32_t> device_of(std::string_view agent) const;

  ProcessRecords records_;
  std::map<int64_t, int32_t> devices_;  // by agent
};

}  // namespace opscope::rocprof
