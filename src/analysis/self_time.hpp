#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

// For each scope, what `measure` gives for its range less its children's. A child counts only as far as it is
// inside its parent and after its elder siblings, so no result is negative.
template <typename Measure>
Column<ScopeId, int64_t> self_times(const ScopeTable& scopes, Measure measure) {
  Column<ScopeId, int64_t> self_ns(scopes.size());
  Column<ScopeId, int64_t> children_until_ns = scopes.start_ns;
  for (const ScopeId id : scopes.ids()) {
    self_ns[id] = measure(Interval{scopes.start_ns[id], scopes.end_ns[id]});
    const ScopeId parent = scopes.parent[id];
    if (parent == ScopeId::none) continue;
    const Interval inside{std::max(scopes.start_ns[id], children_until_ns[parent]),
                          std::min(scopes.end_ns[id], scopes.end_ns[parent])};
    if (inside.end_ns <= inside.start_ns) continue;
    self_ns[parent] -= measure(inside);
    children_until_ns[parent] = inside.end_ns;
  }
  return self_ns;
}

// Within the window. Time whose events were rotated away is nobody's own.
inline Column<ScopeId, int64_t> self_times(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  Column<ScopeId, int64_t> self_ns =
      self_times(scopes, [window = tables.window](Interval range) { return window.clip(range).length_ns(); });
  if (tables.rotated_times.empty()) return self_ns;
  for (const ScopeId id : scopes.ids()) {
    const ScopeId parent = scopes.parent[id];
    for (const RotatedTime& gap : tables.rotated_times) {
      if (gap.process != tables.threads[scopes.thread[id]].process) continue;
      const auto outlasts_gap = [&](ScopeId scope) {
        return scopes.start_ns[scope] < gap.end_ns && scopes.end_ns[scope] >= gap.end_ns;
      };
      // The first block after a gap has scopes that lie wholly in it.
      const Interval shared{std::max(gap.start_ns, scopes.start_ns[id]),
                            std::min(gap.end_ns, scopes.end_ns[id])};
      if (shared.end_ns <= shared.start_ns) continue;
      const int64_t shared_ns = tables.window.clip(shared).length_ns();
      if (outlasts_gap(id)) self_ns[id] -= shared_ns;
      if (parent != ScopeId::none && outlasts_gap(parent)) self_ns[parent] += shared_ns;
    }
  }
  for (int64_t& own_ns : self_ns) own_ns = std::max<int64_t>(own_ns, 0);
  return self_ns;
}

// All scopes, one thread after another, each thread's in their own order.
inline std::vector<ScopeId> scopes_by_thread(const Tables& tables) {
  Column<ThreadId, size_t> next(tables.threads.size());
  for (const ThreadId thread : tables.scopes.thread) ++next[thread];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
  std::vector<ScopeId> order(tables.scopes.size());
  for (const ScopeId id : tables.scopes.ids()) order[next[tables.scopes.thread[id]]++] = id;
  return order;
}

}  // namespace opscope
