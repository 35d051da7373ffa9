#pragma once

#include <vector>

#include "model/tables.hpp"

// Ways through the scopes that are quicker than a look at each.
namespace opscope {

// It spares a pass over the tasks a column of the scopes.
inline ThreadId thread_of(const Tables& tables, ScopeId id) {
  return tables.threads.size() == 1 ? ThreadId{0} : tables.scopes.thread[id];
}

// Rows that follow each other and are of one thread.
struct ThreadRun {
  ThreadId thread;
  size_t first, end;
};

// All scopes, one thread after another, each thread's in their own order.
std::vector<ThreadRun> thread_runs(const Tables& tables);
// The same, less each thread's outermost scopes that are over before the range or begin after it, and what is
// in them.
std::vector<ThreadRun> thread_runs_around(const Tables& tables, Window range);
std::vector<ScopeId> scopes_by_thread(const Tables& tables);

std::vector<ScopeId> scopes_of_kind(const ScopeTable& scopes, ScopeKind kind);
// Those with any of these flags.
std::vector<ScopeId> flagged_scopes(const ScopeTable& scopes, ScopeFlags wanted);
// In no order.
std::vector<ScopeId> scopes_starting_outside(const Tables& tables, Window window);

}  // namespace opscope
