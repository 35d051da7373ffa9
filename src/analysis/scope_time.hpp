#pragma once

#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/grouping.hpp"

namespace opscope {

Coverage time_of(const ScopeTable& scopes, const std::vector<ScopeId>& ids);

// Gives each instant of a thread's `times` to the last to begin of that thread's open scopes, and sums them
// by name and kind, as `groups` numbers those. Steps and asynchronous scopes do not count, nor do runtime
// calls in another scope. A thread's times are sorted and apart, and no two threads share an instant.
std::vector<int64_t> time_by_innermost_scope(const Tables& tables,
                                             Column<ThreadId, std::vector<Interval>> times,
                                             GroupIndex& groups);

}  // namespace opscope
