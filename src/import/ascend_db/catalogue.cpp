#include "import/ascend_db/catalogue.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "import/ascend/device_work.hpp"
#include "import/text_match.hpp"

namespace opscope::ascend_db {
namespace {

bool is_transfer(std::string_view name) { return contains_any(to_lower(name), {"send", "receive", "recv"}); }

std::vector<int64_t> sorted_column(database::Connection& connection, std::string_view table,
                                   std::string_view column) {
  std::vector<int64_t> values;
  connection.scan(table, {column}, [&](const database::Row& row) {
    if (!row.is_null(0)) values.push_back(row.integer(0));
  });
  std::ranges::sort(values);
  return values;
}

}  // namespace

Catalogue::Catalogue(database::Connection& connection, std::optional<int32_t> rank)
    : path_(connection.file().path()), rank_(rank) {
  const database::DatabaseFile& file = connection.file();
  strings_.load(connection, "STRING_IDS", "id", "value");
  element_types_.load(connection, "ENUM_HCCL_DATA_TYPE", "id", "name");
  read_identity(connection);
  read_links(connection);
  read_collectives(connection);
  connection.scan("STEP_TIME", {"id", "startNs", "endNs"}, [&](const database::Row& row) {
    if (!row.is_null(1) && !row.is_null(2))
      steps_.push_back({row.integer(1), row.integer(2), row.integer(0)});
  });
  describes_kernels_ = file.has("COMPUTE_TASK_INFO", "globalTaskId") && file.has("TASK", "globalTaskId");
  kernels_ = sorted_column(connection, "COMPUTE_TASK_INFO", "globalTaskId");
  if (!file.has("TASK")) {
    quality_.note(file.path() + ": it has no table TASK, and so no kernels; profile the NPU too");
  } else if (!describes_kernels_) {
    quality_.note(file.path() + ": it has no table COMPUTE_TASK_INFO, so kernels are named by their type");
  }
  if (file.has("COMMUNICATION_TASK_INFO") && !file.has("COMMUNICATION_OP"))
    quality_.mark_incomplete(file.path() +
                             ": it has no table COMMUNICATION_OP, so its collectives are missing");
}

void Catalogue::read_identity(database::Connection& connection) {
  using database::Row;
  connection.scan("TASK", {"globalPid", "deviceId", "connectionId"}, [&](const Row& row) {
    if (pid_ == 0) pid_ = row.integer(0) & INT64_MAX;
    first_device_ = std::min(static_cast<int32_t>(row.integer(1)), first_device_.value_or(INT32_MAX));
    if (row.integer(2) < UINT32_MAX) last_launch_ = std::max(last_launch_, row.integer(2));
  });
  for (const char* table : {"CANN_API", "PYTORCH_API"}) {
    if (pid_ == 0)
      connection.scan(
          table, {"globalTid"}, [&](const Row& row) { pid_ = row.integer(0) >> 32 & UINT32_MAX; },
          "rowid = 1");
  }
  connection.scan("RANK_DEVICE_MAP", {"rankId"}, [&](const Row& row) {
    const int64_t rank = row.integer_or(0, -1);
    if (rank >= 0 && rank < INT32_MAX) rank_ = static_cast<int32_t>(rank);
  });
  connection.scan("HOST_INFO", {"hostName"}, [&](const Row& row) { host_ = row.text(0); });
  connection.scan("NPU_INFO", {"id", "name"},
                  [&](const Row& row) { device_names_[static_cast<int32_t>(row.integer(0))] = row.text(1); });
  if (!first_device_ && !device_names_.empty()) first_device_ = device_names_.begin()->first;
}

void Catalogue::read_links(database::Connection& connection) {
  connection.scan("CONNECTION_IDS", {"id", "connectionId"}, [&](const database::Row& row) {
    connections_.emplace_back(row.integer(0), row.integer(1));
  });
  std::ranges::sort(connections_);
}

void Catalogue::read_collectives(database::Connection& connection) {
  if (!connection.file().has("COMMUNICATION_OP")) return;
  collective_parts_ = sorted_column(connection, "COMMUNICATION_TASK_INFO", "globalTaskId");
  collective_connections_ = sorted_column(connection, "COMMUNICATION_OP", "connectionId");
  std::erase_if(collective_connections_, [](int64_t number) { return number < 0 || number >= UINT32_MAX; });
  if (!collective_connections_.empty()) last_launch_ = std::max(last_launch_, collective_connections_.back());
  connection.scan("COMMUNICATION_OP", {"opName"}, [&](const database::Row& row) {
    const ascend::CollectiveName parsed = ascend::parse_collective_name(text(row, 0));
    if (parsed.sequence != kUnknown && is_transfer(parsed.name))
      transfers_[std::string(parsed.group)].push_back(parsed.sequence);
  });
  for (auto& [group, numbers] : transfers_) {
    std::ranges::sort(numbers);
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  }
}

std::string_view Catalogue::text(const database::Row& row, size_t column) const {
  if (!row.is_text(column)) return strings_[row.integer_or(column, -1)];
  const std::optional<int64_t> number = parse_integer(row.text(column));
  return number ? strings_[*number] : row.text(column);
}

bool Catalogue::is_part_of_collective(int64_t task, int64_t connection) const {
  return std::ranges::binary_search(collective_parts_, task) ||
         std::ranges::binary_search(collective_connections_, connection);
}

Catalogue::Connections Catalogue::connections_of(int64_t id) const {
  return {std::ranges::lower_bound(connections_, std::pair(id, INT64_MIN)),
          std::ranges::upper_bound(connections_, std::pair(id, INT64_MAX))};
}

int64_t Catalogue::sequence_of(std::string_view name) const {
  const ascend::CollectiveName parsed = ascend::parse_collective_name(name);
  if (parsed.sequence == kUnknown || is_transfer(parsed.name)) return kUnknown;
  const auto group = transfers_.find(parsed.group);
  if (group == transfers_.end()) return parsed.sequence;
  return parsed.sequence - (std::ranges::lower_bound(group->second, parsed.sequence) - group->second.begin());
}

void Catalogue::describe(TablesBuilder& builder) const {
  Tables& tables = builder.tables();
  tables.quality.merge(quality_);
  // Every recording has a few, so they are worth a note and are no loss.
  std::vector<Quality::Loss>& losses = tables.quality.losses;
  if (const auto loss = std::ranges::find(losses, kUndescribedKernel, &Quality::Loss::cause);
      loss != losses.end()) {
    tables.quality.note(
        fmt::format("{}: {} of its kernels have no description, and are left out as in the vendor's sums",
                    path_, loss->count));
    losses.erase(loss);
  }
  tables.rank = rank_ || first_device_ < 0 ? rank_ : first_device_;
  for (Process& process : tables.processes) process.host = builder.intern(host_);
  for (const auto& [device, name] : device_names_) tables.devices.push_back({device, builder.intern(name)});
  if (!tables.steps.empty()) return;
  for (const StepRow& step : steps_) builder.add_step(step);
}

}  // namespace opscope::ascend_db
