#pragma once

#include <gtest/gtest.h>

#include "analysis/devices/devices.hpp"
#include "model/builder.hpp"
#include "support/table_checks.hpp"

namespace opscope::test {

// A trace of one rank, written event by event.
class MadeTrace {
 public:
  TablesBuilder& builder() { return builder_; }
  // Later scopes and steps go on this thread.
  void on_thread(int64_t tid, int64_t pid = 1) { thread_ = builder_.thread(pid, tid); }

  ScopeId scope(ScopeKind kind, std::string_view name, int64_t start_ns, int64_t end_ns,
                ScopeFlags flags = {}) {
    return builder_.add_scope(
        {start_ns, end_ns, builder_.intern(name), kind, thread_, StringId::empty, ScopeId::none, flags});
  }
  ScopeId op(std::string_view name, int64_t start_ns, int64_t end_ns) {
    return scope(ScopeKind::op, name, start_ns, end_ns);
  }
  ScopeId launch(int64_t start_ns, int64_t end_ns) {
    return scope(ScopeKind::runtime, "launch", start_ns, end_ns);
  }

  void task(int64_t start_ns, int64_t end_ns, ScopeId launch = ScopeId::none,
            TaskClass task_class = TaskClass::compute, int32_t device = 0) {
    builder_.add_task({.start_ns = start_ns,
                       .end_ns = end_ns,
                       .name = builder_.intern("task"),
                       .task_class = task_class,
                       .device = device,
                       .launch = launch});
  }

  void step(int64_t start_ns, int64_t end_ns, StepRow row = {}) {
    row.start_ns = start_ns;
    row.end_ns = end_ns;
    row.index = steps_++;
    row.thread = thread_;
    builder_.add_step(row);
  }

  Tables tables() { return std::move(builder_).finish(); }
  Trace trace() {
    Trace made;
    made.ranks.push_back(tables());
    made.ranks[0].rank = 0;
    return made;
  }

 private:
  TablesBuilder builder_{"test"};
  ThreadId thread_ = builder_.thread(1, 1);
  int64_t steps_ = 0;
};

inline std::vector<DeviceUse> devices_of(const Tables& tables) {
  IdleTimes idle(tables);
  return analyse_devices(tables, idle).uses();
}

}  // namespace opscope::test
