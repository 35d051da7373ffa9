#pragma once

#include <unordered_map>

#include "model/builder.hpp"

namespace opscope::ascend_db {

// Ties one piece's events together by their connection numbers.
class NpuLinks {
 public:
  // `task_source` is an operator that names the tasks it caused, and `pass` one of a forward and backward
  // pair.
  enum class End : uint8_t { cann_call, enqueue, dequeue, task_source, pass };

  void add(End end, int64_t connection, ScopeId scope, Tables& tables);
  void add_task(int64_t connection, TaskId task) { tasks_.emplace_back(connection, task); }

  // A task that went through torch_npu's queue is launched by its Enqueue, as in the timelines.
  void finish(Tables& tables) const;

 private:
  std::unordered_map<int64_t, ScopeId> calls_, enqueues_, sources_, passes_;
  std::unordered_map<ScopeId, int64_t> dequeues_;
  std::vector<std::pair<int64_t, TaskId>> tasks_;
};

}  // namespace opscope::ascend_db
