#include "model/scans.hpp"

#include <algorithm>
#include <bit>

namespace opscope {
namespace {

constexpr size_t kScanRows = 64;

// The first row from `first` on for which `bits` gives any. The compiler does a block of rows at once.
template <typename Value, typename Bits>
size_t find_row(const ScopeTable::Of<Value>& column, size_t first, Bits bits) {
  const Value* const values = column.data();
  if (first < column.size() && bits(values[first]) != 0) return first;
  for (; first + kScanRows <= column.size(); first += kScanRows) {
    decltype(bits(*values)) any = 0;
    for (size_t at = 0; at < kScanRows; ++at) any |= bits(values[first + at]);
    if (any != 0) break;
  }
  while (first < column.size() && bits(values[first]) == 0) ++first;
  return first;
}

template <typename Value, typename Bits>
std::vector<ScopeId> find_rows(const ScopeTable::Of<Value>& column, Bits bits) {
  std::vector<ScopeId> found;
  for (size_t row = 0; (row = find_row(column, row, bits)) < column.size(); ++row)
    found.push_back(static_cast<ScopeId>(row));
  return found;
}

}  // namespace

std::vector<ThreadRun> thread_runs(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  if (tables.threads.size() == 1) return {{ThreadId{0}, 0, scopes.size()}};
  std::vector<ThreadRun> runs;
  for (size_t first = 0; first < scopes.size(); first = runs.back().end) {
    const ThreadId thread = scopes.thread[static_cast<ScopeId>(first)];
    const auto differs = [thread](ThreadId other) {
      return static_cast<uint32_t>(other) ^ static_cast<uint32_t>(thread);
    };
    runs.push_back({thread, first, find_row(scopes.thread, first, differs)});
  }
  std::ranges::stable_sort(runs, {}, &ThreadRun::thread);
  return runs;
}

std::vector<ScopeId> scopes_by_thread(const Tables& tables) {
  std::vector<ScopeId> order;
  order.reserve(tables.scopes.size());
  for (const ThreadRun& run : thread_runs(tables)) {
    for (size_t row = run.first; row < run.end; ++row) order.push_back(static_cast<ScopeId>(row));
  }
  return order;
}

std::vector<ScopeId> scopes_of_kind(const ScopeTable& scopes, ScopeKind kind) {
  return find_rows(scopes.kind, [kind](ScopeKind other) -> uint8_t { return other == kind ? 1 : 0; });
}

std::vector<ScopeId> flagged_scopes(const ScopeTable& scopes, ScopeFlags wanted) {
  return find_rows(scopes.flags, [mask = std::bit_cast<uint8_t>(wanted)](const ScopeFlags& flags) -> uint8_t {
    return *reinterpret_cast<const uint8_t*>(&flags) & mask;
  });
}

std::vector<ScopeId> scopes_starting_outside(const Tables& tables, Window window) {
  const ScopeTable& scopes = tables.scopes;
  const auto is_outside = [&](size_t row) {
    return !window.holds(scopes.start_ns[static_cast<ScopeId>(row)]);
  };
  const auto is_loose = [&](size_t row) { return scopes.flags[static_cast<ScopeId>(row)].asynchronous; };
  std::vector<ScopeId> found = flagged_scopes(scopes, {.asynchronous = true});
  std::erase_if(found, [&](ScopeId id) { return !is_outside(index_of(id)); });
  // The others are in the order of their starts.
  for (auto [thread, first, end] : thread_runs(tables)) {
    for (; first < end && (is_loose(first) || is_outside(first)); ++first) {
      if (!is_loose(first)) found.push_back(static_cast<ScopeId>(first));
    }
    for (; end > first && (is_loose(end - 1) || is_outside(end - 1)); --end) {
      if (!is_loose(end - 1)) found.push_back(static_cast<ScopeId>(end - 1));
    }
  }
  return found;
}

}  // namespace opscope
