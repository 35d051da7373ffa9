#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

// Why a device was idle. The six times sum to its idle time.
struct IdleCauses {
  struct HostScope {
    std::string name;
    ScopeKind kind = ScopeKind::user;
    int64_t idle_ns = 0;
  };

  // Until the launch of the next task returned:
  int64_t input_ns = 0;         // a thread waited for input
  int64_t sync_ns = 0;          // the host was blocked in a synchronisation
  int64_t not_launched_ns = 0;  // the host was busy with something else
  // After it returned:
  int64_t queued_ns = 0;  // a short gap between queued tasks
  int64_t delayed_ns =
      0;  // a longer one: the task waited for another stream, device or process, or the driver
  // The next task has no known launch:
  int64_t unknown_ns = 0;

  // The innermost scopes, runtime calls aside, of the threads that owed the next launch. Longest first.
  std::vector<HostScope> host_scopes;
};

// A stretch with no task, and the task that ended it.
struct Gap {
  Interval range;
  TaskId next{};
};

IdleCauses explain_idle(const Tables& tables, std::span<const Gap> gaps);

}  // namespace opscope
