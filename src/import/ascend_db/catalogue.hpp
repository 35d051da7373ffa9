#pragma once

#include <map>
#include <span>

#include "import/database/string_table.hpp"
#include "model/builder.hpp"

namespace opscope::ascend_db {

inline constexpr std::string_view kUndescribedKernel = "undescribed-kernel";

// What the rows of events cannot be understood without.
class Catalogue {
 public:
  // `rank` is what the names of the file and its directories say.
  Catalogue(database::Connection& connection, std::optional<int32_t> rank);

  // One database is one process's.
  int64_t pid() const { return pid_; }
  int32_t first_device() const { return first_device_.value_or(0); }
  // Columns hold a text's number, or in some versions the text.
  std::string_view text(const database::Row& row, size_t column) const;
  std::string_view element_type(int64_t number) const { return element_types_[number]; }

  bool describes_kernels() const { return describes_kernels_; }
  bool is_kernel(int64_t task) const { return std::ranges::binary_search(kernels_, task); }
  // The copies, reductions and waits that a collective consists of are listed as tasks too.
  bool is_part_of_collective(int64_t task, int64_t connection) const;

  using Connections = std::span<const std::pair<int64_t, int64_t>>;
  // The second of each pair is what a framework's event with this id is connected to.
  Connections connections_of(int64_t id) const;
  // The numbers that are beyond every task's tie queues, and backward to forward operators.
  bool may_be_launch(int64_t connection) const { return connection <= last_launch_; }

  // HCCL numbers sends and receives along with a group's collectives. This leaves them out.
  int64_t sequence_of(std::string_view name) const;

  // As EventSource::describe.
  void describe(TablesBuilder& builder) const;

 private:
  void read_identity(database::Connection& connection);
  void read_links(database::Connection& connection);
  void read_collectives(database::Connection& connection);

  std::string path_;
  database::StringTable strings_, element_types_;
  std::optional<int32_t> rank_, first_device_;
  int64_t pid_ = 0, last_launch_ = kUnknown;
  std::string host_;
  std::map<int32_t, std::string> device_names_;
  std::vector<StepRow> steps_;
  bool describes_kernels_ = false;
  // Each is sorted.
  std::vector<int64_t> kernels_, collective_parts_, collective_connections_;
  std::vector<std::pair<int64_t, int64_t>> connections_;
  std::map<std::string, std::vector<int64_t>, std::less<>> transfers_;  // their numbers, by group
  Quality quality_;
};

}  // namespace opscope::ascend_db
