#include "import/chrome/kineto_backward.hpp"

#include <algorithm>
#include <tuple>

namespace opscope::chrome {

void BackwardLinker::link(Tables& tables) && {
  if (points_.empty()) {
    link_by_sequence(tables);
  } else {
    link_by_flow(tables);
  }
  *this = {};
}

void BackwardLinker::link_by_flow(Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  const auto place = [](const FlowPoint& point) { return std::pair(point.time_ns, point.thread); };
  std::ranges::sort(points_, {}, place);
  const auto bind = [&](ScopeId scope, bool replaces) {
    const std::pair start(scopes.start_ns[scope], scopes.thread[scope]);
    auto point = std::ranges::lower_bound(points_, start, {}, place);
    // An operator ends at most one flow and begins at most one.
    for (int turn = 0; turn < 2 && point != points_.end() && place(*point) == start; ++turn, ++point) {
      if (replaces || point->scope == ScopeId::none) point->scope = scope;
    }
  };
  // Several operators may start in one microsecond. The innermost with a sequence number is the one meant.
  for (const Operator& row : operators_) bind(row.scope, true);
  if (std::ranges::any_of(points_, [](const FlowPoint& point) { return point.scope == ScopeId::none; })) {
    for (const ScopeId scope : scopes.ids()) {
      if (scopes.kind[scope] == ScopeKind::op) bind(scope, false);
    }
  }

  std::ranges::sort(points_, {},
                    [](const FlowPoint& at) { return std::tie(at.flow, at.time_ns, at.is_backward); });
  for (size_t at = 1; at < points_.size(); ++at) {
    const FlowPoint& from = points_[at - 1];
    const FlowPoint& to = points_[at];
    if (from.flow == to.flow && !from.is_backward && to.is_backward) {
      tables.backward_links.push_back({from.scope, to.scope});
    }
  }
}

void BackwardLinker::link_by_sequence(Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  // Operators that make no backward node show the number of the next that does, so the last one counts.
  std::ranges::sort(operators_, {}, [&](const Operator& row) {
    return std::tuple(row.sequence, scopes.start_ns[row.scope], row.scope);
  });
  const Operator* forward = nullptr;
  for (const Operator& row : operators_) {
    if (!row.is_backward) {
      forward = &row;
    } else if (forward != nullptr && forward->sequence == row.sequence) {
      tables.backward_links.push_back({forward->scope, row.scope});
    }
  }
}

}  // namespace opscope::chrome
