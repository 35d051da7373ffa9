#pragma once

#include <algorithm>
#include <vector>

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

// A child counts only as far as it is in the `rest` of its parent, after its elder siblings, so no self time
// is negative. The result may be backwards.
inline Interval counted_part(Interval child, Interval rest) {
  return {std::max(child.start_ns, rest.start_ns), std::min(child.end_ns, rest.end_ns)};
}

using SelfTimes = ScopeTable::Of<int64_t>;

// For each scope, what `measure` gives for its range less its children's.
template <typename Measure>
SelfTimes self_times(const ScopeTable& scopes, Measure measure) {
  SelfTimes self_ns(scopes.size()), children_until_ns(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    const Interval own{scopes.start_ns[id], scopes.end_ns[id]};
    const int64_t own_ns = self_ns[id] = measure(own);
    children_until_ns[id] = own.start_ns;
    const ScopeId parent = scopes.parent[id];
    if (parent == ScopeId::none) continue;
    const Interval inside = counted_part(own, {children_until_ns[parent], scopes.end_ns[parent]});
    if (inside.end_ns <= inside.start_ns) continue;
    self_ns[parent] -= inside.length_ns() == own.length_ns() ? own_ns : measure(inside);
    children_until_ns[parent] = inside.end_ns;
  }
  return self_ns;
}

// Of a scope's time in the window, that whose events were rotated away while `owner` was open. Such time is
// nobody's own.
inline int64_t rotated_ns(const Tables& tables, Window window, ScopeId id, ScopeId owner) {
  const ScopeTable& scopes = tables.scopes;
  int64_t sum_ns = 0;
  for (const RotatedTime& gap : tables.rotated_times) {
    // The first block after a gap has scopes that lie wholly in it.
    if (gap.process != tables.threads[scopes.thread[id]].process || scopes.start_ns[owner] >= gap.end_ns ||
        scopes.end_ns[owner] < gap.end_ns)
      continue;
    const Interval shared{std::max(gap.start_ns, scopes.start_ns[id]),
                          std::min(gap.end_ns, scopes.end_ns[id])};
    if (shared.start_ns < shared.end_ns) sum_ns += window.clip(shared).length_ns();
  }
  return sum_ns;
}

// Within a part of the tables' window.
inline SelfTimes self_times_in(const Tables& tables, Window window) {
  const ScopeTable& scopes = tables.scopes;
  SelfTimes self_ns = self_times(scopes, [window](Interval range) { return window.clip(range).length_ns(); });
  if (tables.rotated_times.empty()) return self_ns;
  for (const ScopeId id : scopes.ids()) {
    self_ns[id] -= rotated_ns(tables, window, id, id);
    if (const ScopeId parent = scopes.parent[id]; parent != ScopeId::none)
      self_ns[parent] += rotated_ns(tables, window, id, parent);
  }
  for (int64_t& own_ns : self_ns) own_ns = std::max<int64_t>(own_ns, 0);
  return self_ns;
}

inline SelfTimes self_times(const Tables& tables) { return self_times_in(tables, tables.window); }

}  // namespace opscope
