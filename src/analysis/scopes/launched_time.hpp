#pragma once

#include <vector>

#include "model/tables.hpp"

namespace opscope {

// The device time of the tasks that start in the window, by the scopes that launched them.
struct LaunchedTime {
  struct Launch {
    ScopeId scope;
    int64_t all_ns, not_replayed_ns;
  };

  explicit LaunchedTime(const Tables& tables);

  // The first of that scope or a later one.
  const Launch* from(size_t row) const;
  // `time`, and the starts of the scopes that launched.
  Window widen(const Tables& tables, Window time) const;

  // One for each task with a launch, by scope. One for no scope comes last.
  std::vector<Launch, BulkAllocator<Launch>> launches;
  int64_t selected_ns = 0;
  int64_t unlaunched_ns = 0;  // of that, in tasks with no known launch
};

}  // namespace opscope
