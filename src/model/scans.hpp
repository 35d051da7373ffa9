#pragma once

#include <span>
#include <vector>

#include "model/tables.hpp"

// Ways through the scopes that are quicker than a look at each.
namespace opscope {

// It spares a pass over the tasks a column of the scopes.
inline ThreadId thread_of(const Tables& tables, ScopeId id) {
  return tables.threads.size() == 1 ? ThreadId{0} : tables.scopes.thread[id];
}

// For a pass over a column that stops and starts, which the processor does not fetch ahead for by itself. The
// place may lie beyond the column.
inline void fetch_ahead(const int64_t* value) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(value) + 4096));
}

// From this row on, or else the number of rows. The time must be about within kTimeLimitNs.
inline size_t first_ending_after(std::span<const int64_t> ends_ns, size_t row, int64_t time_ns) {
  constexpr size_t kAtOnce = 32;
  const size_t end = ends_ns.size();
  for (const size_t near = std::min(row + 4, end); row < near; ++row) {
    if (ends_ns[row] > time_ns) return row;
  }
  for (; row + kAtOnce <= end; row += kAtOnce) {
    for (size_t at = 0; at < kAtOnce; at += 8) fetch_ahead(&ends_ns[row + at]);
    // Times are within half the range, so a difference has its true sign.
    int64_t signs = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < kAtOnce; ++at) signs |= time_ns - ends_ns[row + at];
    if (signs < 0) break;
  }
  while (row < end && ends_ns[row] <= time_ns) ++row;
  return row;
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
std::span<const ThreadRun> runs_of(std::span<const ThreadRun> runs, ThreadId thread);
std::vector<ScopeId> scopes_by_thread(const Tables& tables);
// Cuts all rows into stretches that are each of one thread and in the order of their starts. It gives the row
// after each, in rising order.
std::vector<size_t> ends_of_ordered_rows(const Tables& tables);

std::vector<ScopeId> scopes_of_kind(const ScopeTable& scopes, ScopeKind kind);
// Those with any of these flags.
std::vector<ScopeId> flagged_scopes(const ScopeTable& scopes, ScopeFlags wanted);
// In no order.
std::vector<ScopeId> scopes_starting_outside(const Tables& tables, Window window);

}  // namespace opscope
