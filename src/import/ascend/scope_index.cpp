#include "import/ascend/scope_index.hpp"

#include <algorithm>
#include <tuple>

namespace opscope::ascend {

ScopeIndex::ScopeIndex(const ScopeTable& scopes) : scopes_(scopes), outer_(scopes.size(), ScopeId::none) {
  for (const ScopeId id : scopes.ids()) {
    if (scopes.kind[id] != ScopeKind::python) order_.push_back(id);
  }
  const auto place = [&](ScopeId id) {
    return std::tuple(scopes.thread[id], scopes.start_ns[id], -scopes.end_ns[id], id);
  };
  std::sort(order_.begin(), order_.end(), [&](ScopeId a, ScopeId b) { return place(a) < place(b); });
  ScopeId open = ScopeId::none;
  for (const ScopeId id : order_) {
    while (open != ScopeId::none &&
           (scopes.thread[open] != scopes.thread[id] || scopes.end_ns[open] < scopes.start_ns[id])) {
      open = outer_[open];
    }
    outer_[id] = open;
    open = id;
  }
}

ScopeId ScopeIndex::last_to_start(ThreadId thread, int64_t time_ns) const {
  const auto after = std::partition_point(order_.begin(), order_.end(), [&](ScopeId id) {
    return std::tie(scopes_.thread[id], scopes_.start_ns[id]) <= std::tie(thread, time_ns);
  });
  return after != order_.begin() && scopes_.thread[after[-1]] == thread ? after[-1] : ScopeId::none;
}

}  // namespace opscope::ascend
