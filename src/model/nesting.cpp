#include "model/nesting.hpp"

#include <algorithm>
#include <tuple>
#include <type_traits>

#include "model/scans.hpp"

namespace opscope {
namespace {

// Keeps the rows in `order`, in that order.
void reorder(Tables& tables, const std::vector<ScopeId>& order) {
  Column<ScopeId, ScopeId> moved_to(tables.scopes.size(), ScopeId::none);
  for (size_t row = 0; row < order.size(); ++row) moved_to[order[row]] = static_cast<ScopeId>(row);
  tables.scopes.for_each_column([&](auto& column) {
    std::remove_reference_t<decltype(column)> sorted;
    sorted.reserve(order.size());
    for (const ScopeId id : order) sorted.push_back(column[id]);
    column = std::move(sorted);
  });
  const auto follow = [&](ScopeId& id) {
    if (id != ScopeId::none) id = moved_to[id];
  };
  for (ScopeId& id : tables.scopes.parent) follow(id);
  for (ScopeId& id : tables.tasks.launch) follow(id);
  for (Argument& row : tables.arguments) follow(row.scope);
  for (ScopeNode& row : tables.node_scopes) follow(row.scope);
  for (BackwardLayer& row : tables.backward_layers) follow(row.scope);
  for (PendingLaunch& row : tables.pending_launches) follow(row.scope);
  for (Collective& row : tables.collectives) follow(row.scope);
  for (BackwardLink& row : tables.backward_links) {
    follow(row.forward);
    follow(row.backward);
  }
}

// Producers round times and mix clocks, so a child may stick out of its parent. It is still a child if
// most of it is inside.
bool encloses(const ScopeTable& scopes, ScopeId outer, ScopeId inner) {
  if (scopes.end_ns[inner] <= scopes.end_ns[outer]) return true;
  return scopes.start_ns[inner] + scopes.duration_ns(inner) / 2 < scopes.end_ns[outer];
}

// A stable sort that takes one pass for each halving of the runs that are in order already. Readers give a
// thread's scopes in a few such runs.
template <typename Iterator, typename Less>
void merge_runs(Iterator first, Iterator last, Less less) {
  std::vector<Iterator> bounds{first};
  while (bounds.back() != last) bounds.push_back(std::is_sorted_until(bounds.back(), last, less));
  if (std::ssize(bounds) > (last - first) / 16 + 2) return std::stable_sort(first, last, less);
  for (size_t width = 1; width + 1 < bounds.size(); width *= 2) {
    for (size_t at = 0; at + width + 1 < bounds.size(); at += 2 * width) {
      std::inplace_merge(bounds[at], bounds[at + width], bounds[std::min(at + 2 * width, bounds.size() - 1)],
                         less);
    }
  }
}

}  // namespace

void nest_by_time(Tables& tables) {
  ScopeTable& scopes = tables.scopes;
  std::vector<ScopeId> order;
  order.reserve(scopes.size());
  for (const ScopeId id : scopes.ids()) order.push_back(id);
  // Among equal ranges a runtime call is innermost, and otherwise the first one given is outermost.
  const auto place = [&](ScopeId id) {
    return std::tuple(scopes.thread[id], scopes.start_ns[id], -scopes.end_ns[id],
                      scopes.kind[id] == ScopeKind::runtime);
  };
  const auto is_before = [&](ScopeId a, ScopeId b) { return place(a) < place(b); };
  if (!std::ranges::is_sorted(order, is_before)) {
    order = scopes_by_thread(tables);
    merge_runs(order.begin(), order.end(), is_before);
    reorder(tables, order);
  }

  std::vector<ScopeId> open;
  for (const ScopeId id : scopes.ids()) {
    scopes.parent[id] = ScopeId::none;
    if (scopes.flags[id].asynchronous) continue;
    while (!open.empty() &&
           (scopes.thread[open.back()] != scopes.thread[id] || !encloses(scopes, open.back(), id))) {
      open.pop_back();
    }
    if (!open.empty()) scopes.parent[id] = open.back();
    open.push_back(id);
  }
}

void remove_scopes(Tables& tables, std::span<const ScopeId> unwanted) {
  ScopeTable& scopes = tables.scopes;
  Column<ScopeId, uint8_t> removed(scopes.size(), 0);
  for (const ScopeId id : unwanted) removed[id] = 1;
  std::vector<ScopeId> order;
  for (const ScopeId id : scopes.ids()) {
    ScopeId& parent = scopes.parent[id];
    if (parent != ScopeId::none && removed[parent]) parent = scopes.parent[parent];
    if (!removed[id]) order.push_back(id);
  }
  reorder(tables, order);
}

}  // namespace opscope
