#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/grouping.hpp"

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

// The time in which none of some tasks ran, before the last of them.
class IdleTime {
 public:
  struct Sums {
    int64_t idle_ns = 0, unknown_ns = 0, delayed_ns = 0;
    int64_t unlaunched_ns = 0;  // until the launch of the next task returned
    int64_t long_waits_ns = 0;  // of that, in stretches of a millisecond or more
  };

  struct Split {
    IdleCauses causes;  // without their scopes
    int64_t idle_ns = 0;
    int64_t long_waits_ns = 0;  // of `not_launched_ns`
    Coverage unblocked;         // the wanted time, less the waits for input and the synchronisations
  };

  IdleTime(const Tables& tables, std::vector<TaskId> tasks);

  // Of the wanted time, as far as it is in the window.
  Sums sum(std::span<const Interval> wanted, Window window = {}) const;
  Split split(const Coverage& wanted) const;
  // As IdleCauses has them. It is quick for a time that differs little from one asked for earlier.
  TimeByScope scopes_during(const Coverage& wanted);

  const std::vector<TaskId>& tasks() const { return tasks_; }  // by start
  int64_t busy_until_ns() const { return busy_until_ns_; }
  // The synchronisations of the threads that drive the device.
  const std::vector<ScopeId>& syncs() const { return syncs_; }

 private:
  // The first is all the time before the tasks.
  struct Gap {
    int64_t start_ns, launched_ns, end_ns;
    ThreadId thread;  // that launched the task which ended it; none if that is unknown
  };

  static constexpr size_t kGapsABlock = 16;

  // Of the gap's part that has these three times.
  static void add(Sums& sums, const Gap& gap, int64_t start_ns, int64_t launched_ns, int64_t end_ns);
  static void add_whole(Sums& sums, std::span<const Gap> gaps);
  void find_gaps(Column<ThreadId, uint32_t>& drives_device);
  std::span<const Gap> gaps_in(Interval range) const;
  void add_scopes(const Coverage& wanted, int64_t sign, std::vector<int64_t>& sums_ns);

  const Tables& tables_;
  std::vector<TaskId> tasks_;
  std::vector<Gap, BulkAllocator<Gap>> gaps_;
  std::vector<Sums> before_blocks_;  // of all the gaps before each block of them
  SearchHint hint_;
  int64_t busy_until_ns_ = 0;
  std::vector<ScopeId> syncs_;
  Coverage input_time_, sync_time_;
  GroupIndex groups_;
  Coverage known_time_;
  std::vector<int64_t> known_sums_ns_;  // by group
};

class IdleTimes {
 public:
  explicit IdleTimes(const Tables& tables);

  std::map<int32_t, IdleTime>& by_device() { return by_device_; }
  IdleTime& of_all_devices();

 private:
  const Tables& tables_;
  std::map<int32_t, IdleTime> by_device_;
  std::optional<IdleTime> of_all_;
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
