#pragma once

#include <map>

#include "model/tables.hpp"

namespace opscope {

// Finds the row of a sample's thread.
class ThreadsByTid {
 public:
  explicit ThreadsByTid(const Tables& tables) {
    if (tables.samples.empty()) return;
    for (const ThreadId id : tables.threads.ids())
      rows_[{tables.threads[id].process, tables.threads[id].tid}] = id;
  }

  // `none` if the thread has only samples.
  ThreadId of(const StackSample& sample) const {
    const auto found = rows_.find({sample.process, sample.tid});
    return found != rows_.end() ? found->second : ThreadId::none;
  }

 private:
  std::map<std::pair<ProcessId, int64_t>, ThreadId> rows_;
};

}  // namespace opscope
