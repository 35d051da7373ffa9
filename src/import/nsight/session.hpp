#pragma once

#include <map>

#include "import/database/string_table.hpp"
#include "model/builder.hpp"

namespace opscope::nsight {

// A global id is 16 bits of machine, 24 of process and 24 of thread.
inline constexpr int64_t kIdMask = (1 << 24) - 1;
inline int64_t pid_in(int64_t global_id) { return global_id >> 24 & kIdMask; }
inline int64_t tid_in(int64_t global_id) { return global_id & kIdMask; }

// What an export says beside its events.
class Session {
 public:
  explicit Session(database::Connection& connection);

  const database::StringTable& strings() const { return strings_; }
  // An event's time counts from the session's start. One that is impossible stays so.
  int64_t time_of(int64_t since_start_ns) const {
    return since_start_ns > -kTimeLimitNs && since_start_ns < kTimeLimitNs ? start_ns_ + since_start_ns
                                                                           : kTimeLimitNs;
  }

  // As EventSource::describe.
  void describe(TablesBuilder& builder) const;

 private:
  void read_system(database::Connection& connection);
  void read_names(database::Connection& connection);
  void note_lacks(database::Connection& connection);

  database::StringTable strings_;
  int64_t start_ns_ = 0;
  std::string host_;
  std::optional<int32_t> launcher_rank_;  // that nsys itself was started with
  std::map<int64_t, int32_t> mpi_ranks_;
  std::map<int64_t, std::string> process_names_;
  std::map<std::pair<int64_t, int64_t>, std::string> thread_names_;
  std::map<int32_t, std::string> device_names_;
  Quality quality_;
};

}  // namespace opscope::nsight
