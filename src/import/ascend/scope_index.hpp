#pragma once

#include <vector>

#include "model/tables.hpp"

namespace opscope::ascend {

// Finds the scopes that are open at a moment, before the builder has nested them. A Chrome trace's flow names
// its scope in this way. Python frames are left out.
class ScopeIndex {
 public:
  // Scopes added later are not found.
  explicit ScopeIndex(const ScopeTable& scopes);

  // The innermost one that `accept(ScopeId)` takes, or none.
  template <typename Accept>
  ScopeId find(ThreadId thread, int64_t time_ns, Accept accept) const {
    ScopeId scope = last_to_start(thread, time_ns);
    for (int depth = 0; scope != ScopeId::none && depth < kMaxDepth; ++depth, scope = outer_[scope]) {
      if (time_ns <= scopes_.end_ns[scope] && accept(scope)) return scope;
    }
    return ScopeId::none;
  }

  ScopeId find(ThreadId thread, int64_t time_ns) const {
    return find(thread, time_ns, [](ScopeId) { return true; });
  }

 private:
  static constexpr int kMaxDepth = 256;

  ScopeId last_to_start(ThreadId thread, int64_t time_ns) const;

  const ScopeTable& scopes_;
  std::vector<ScopeId> order_;
  Column<ScopeId, ScopeId> outer_;  // the last to start of those still open at its start
};

}  // namespace opscope::ascend
