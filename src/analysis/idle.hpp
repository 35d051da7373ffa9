#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

using TimeByScope = std::map<std::pair<std::string, ScopeKind>, int64_t>;

// Why a device was idle. The six times sum to its idle time.
struct IdleCauses {
  // Until the launch of the next task returned:
  int64_t input_ns = 0;         // a thread waited for input
  int64_t sync_ns = 0;          // the host was blocked in a synchronisation
  int64_t not_launched_ns = 0;  // the host was busy with something else
  // After it returned:
  int64_t queued_ns = 0;   // a short gap between queued tasks
  int64_t delayed_ns = 0;  // a longer one: the task waited for another stream or process, or the driver
  // The next task has no known launch:
  int64_t unknown_ns = 0;

  // The innermost scopes, runtime calls aside, of the threads that owed the next launch.
  TimeByScope host_scopes;

  void merge(const IdleCauses& other);
};

// A stretch with no task, and the task that ended it.
struct Gap {
  Interval range;
  TaskId next{};
};

// Sorts `tasks` by their starts. The first gap is all the time before them.
std::vector<Gap> gaps_between(const Tables& tables, std::vector<TaskId>& tasks);

// The gaps' time within `wanted`, by cause.
class IdleTime {
 public:
  IdleTime(const Tables& tables, std::span<const Gap> gaps, const Coverage& wanted);

  IdleCauses causes() const;
  // The same without its scopes.
  const IdleCauses& times() const { return causes_; }
  // The time of `not_launched_ns`, and the scopes that were open in it.
  const Coverage& not_launched() const { return not_launched_; }
  TimeByScope scopes_while_not_launched() const;
  // The synchronisations of the threads that drive the device.
  const std::vector<ScopeId>& syncs() const { return syncs_; }

 private:
  const Tables& tables_;
  IdleCauses causes_;
  Column<ThreadId, Coverage> awaited_;  // when each thread owed the next launch
  Coverage not_launched_, blocked_;
  std::vector<ScopeId> syncs_;
};

// The largest first.
template <typename Key>
std::vector<std::pair<Key, int64_t>> largest(const std::map<Key, int64_t>& times, size_t most) {
  std::vector<std::pair<Key, int64_t>> rows(times.begin(), times.end());
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  rows.resize(std::min(rows.size(), most));
  return rows;
}

}  // namespace opscope
