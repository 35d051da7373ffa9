#include "import/nsight/session.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "import/text_match.hpp"

namespace opscope::nsight {
namespace {

std::optional<int32_t> rank_in_environment(std::string_view environment) {
  const std::vector<std::string_view> variables = split(environment, ';');
  for (const std::string_view prefix : {"RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "SLURM_PROCID="}) {
    for (const std::string_view variable : variables) {
      if (variable.starts_with(prefix)) return parse_integer<uint16_t>(variable.substr(prefix.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

Session::Session(database::Connection& connection) {
  strings_.load(connection, "StringIds", "id", "value");
  read_system(connection);
  read_names(connection);
  note_lacks(connection);
}

void Session::read_system(database::Connection& connection) {
  using database::Row;
  connection.scan("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"}, [&](const Row& row) {
    if (row.integer(0) > 0 && row.integer(0) < kTimeLimitNs) start_ns_ = row.integer(0);
  });
  connection.scan("TARGET_INFO_SYSTEM_ENV", {"name", "value"}, [&](const Row& row) {
    if (row.text(0) == "Hostname") host_ = row.text(1);
    if (row.text(0) == "DeviceEnvironment") launcher_rank_ = rank_in_environment(row.text(1));
  });
  connection.scan("MPI_RANKS", {"globalTid", "rank"}, [&](const Row& row) {
    const int64_t rank = row.integer_or(1, -1);
    if (rank >= 0 && rank <= INT32_MAX) mpi_ranks_[pid_in(row.integer(0))] = static_cast<int32_t>(rank);
  });
  connection.scan("TARGET_INFO_GPU", {"id", "name"},
                  [&](const Row& row) { device_names_[static_cast<int32_t>(row.integer(0))] = row.text(1); });
}

void Session::read_names(database::Connection& connection) {
  using database::Row;
  const auto thread_in = [](const Row& row) {
    return std::pair(pid_in(row.integer(0)), tid_in(row.integer(0)));
  };
  connection.scan("PROCESSES", {"globalPid", "name"},
                  [&](const Row& row) { process_names_[pid_in(row.integer(0))] = row.text(1); });
  connection.scan("ThreadNames", {"globalTid", "nameId"},
                  [&](const Row& row) { thread_names_[thread_in(row)] = strings_[row.integer(1)]; });
}

void Session::note_lacks(database::Connection& connection) {
  const database::DatabaseFile& file = connection.file();
  const auto note = [&](std::string_view what) { quality_.note(fmt::format("{}: {}", file.path(), what)); };
  const bool has_graphs = file.has("CUPTI_ACTIVITY_KIND_GRAPH_TRACE") &&
                          connection.row_ids("CUPTI_ACTIVITY_KIND_GRAPH_TRACE").has_value();
  if (has_graphs)
    note("each run of a CUDA graph is one task; for its kernels, profile with --cuda-graph-trace=node");
  if (!file.has("StringIds")) note("it has no table StringIds, so most events have no names");
  if (!file.has("CUPTI_ACTIVITY_KIND_KERNEL") && !has_graphs) {
    note("it has no table of kernels; profile with --trace=cuda while the GPU is at work");
  } else if (!file.has("CUPTI_ACTIVITY_KIND_RUNTIME")) {
    note("it has no table of CUDA API calls, so no task has a launch");
  }
  connection.scan("DIAGNOSTIC_EVENT", {"text"}, [&](const database::Row& row) {
    const std::string text = to_lower(row.text(0));
    if (contains_any(text, {"cuda", "nvtx", "cupti"}) &&
        contains_any(text, {"not all", "dropped", "were lost"}))
      note(concat("Nsight Systems says: ", row.text(0).substr(0, 200)));
  });
}

void Session::describe(TablesBuilder& builder) const {
  Tables& tables = builder.tables();
  tables.quality.merge(quality_);
  for (Process& process : tables.processes) {
    process.host = builder.intern(host_);
    if (const auto name = process_names_.find(process.pid); name != process_names_.end())
      process.name = builder.intern(name->second);
  }
  for (Thread& thread : tables.threads) {
    const auto name = thread_names_.find({tables.processes[thread.process].pid, thread.tid});
    if (name != thread_names_.end()) thread.name = builder.intern(name->second);
  }
  for (const auto& [device, name] : device_names_) tables.devices.push_back({device, builder.intern(name)});
  const auto mpi_rank = mpi_ranks_.find(tables.processes.front().pid);
  tables.rank = mpi_rank != mpi_ranks_.end() ? mpi_rank->second : launcher_rank_;
}

}  // namespace opscope::nsight
