#include "model/scans.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

namespace opscope {
namespace {

constexpr size_t kScanRows = 64;

// The first row from `first` on for which `bits` gives any. The compiler does a block of rows at once.
template <typename Values, typename Bits>
size_t find_row(const Values& column, size_t first, Bits bits) {
  const auto* const values = column.data();
  if (first < column.size() && bits(values[first]) != 0) return first;
  for (; first + kScanRows <= column.size(); first += kScanRows) {
    decltype(bits(*values)) any = 0;
    for (size_t at = 0; at < kScanRows; ++at) any |= bits(values[first + at]);
    if (any != 0) break;
  }
  while (first < column.size() && bits(values[first]) == 0) ++first;
  return first;
}

std::vector<ThreadRun> runs_by_row(const Tables& tables, size_t first) {
  const ScopeTable& scopes = tables.scopes;
  if (tables.threads.size() == 1) return {{ThreadId{0}, first, scopes.size()}};
  std::vector<ThreadRun> runs;
  for (; first < scopes.size(); first = runs.back().end) {
    const ThreadId thread = scopes.thread[static_cast<ScopeId>(first)];
    const auto differs = [thread](ThreadId other) {
      return static_cast<uint32_t>(other) ^ static_cast<uint32_t>(thread);
    };
    runs.push_back({thread, first, find_row(scopes.thread, first, differs)});
  }
  return runs;
}

std::vector<ThreadRun> runs_from(const Tables& tables, size_t first) {
  std::vector<ThreadRun> runs = runs_by_row(tables, first);
  std::ranges::stable_sort(runs, {}, &ThreadRun::thread);
  return runs;
}

// The first outermost scope of the run that begins after the time, or its end.
size_t first_after(const ScopeTable& scopes, const ThreadRun& run, int64_t time_ns) {
  const auto is_loose = [&](size_t row) { return scopes.flags.data()[row].asynchronous; };
  // A binary search, among the scopes that are in order.
  size_t row = run.first;
  for (size_t end = run.end; row < end;) {
    const size_t middle = row + (end - row) / 2;
    size_t after = middle + 1;
    while (after > row && is_loose(after - 1)) --after;
    if (after > row && scopes.start_ns.data()[after - 1] > time_ns) {
      end = after - 1;
    } else {
      row = middle + 1;
    }
  }
  while (row < run.end && (is_loose(row) || scopes.parent.data()[row] != ScopeId::none)) ++row;
  return row;
}

}  // namespace

std::vector<ThreadRun> thread_runs(const Tables& tables) { return runs_from(tables, 0); }

std::vector<ThreadRun> thread_runs_around(const Tables& tables, Window range) {
  if (range.is_everything()) return thread_runs(tables);
  const ScopeTable& scopes = tables.scopes;
  const std::vector<ScopeId> loose = flagged_scopes(scopes, {.asynchronous = true});
  const int64_t before_ns = std::clamp(range.start_ns, -kTimeLimitNs, kTimeLimitNs) - 1;
  std::vector<ThreadRun> kept;
  ThreadId begun = ThreadId::none, ended = ThreadId::none;
  for (ThreadRun run : runs_from(tables, first_ending_after(scopes.end_ns, 0, before_ns))) {
    if (run.thread != begun)
      run.first = first_ending_after(std::span(scopes.end_ns).first(run.end), run.first, before_ns);
    if (run.first == run.end) continue;
    begun = run.thread;
    const size_t end = run.thread == ended ? run.first : first_after(scopes, run, range.end_ns);
    if (run.first < end) kept.push_back({run.thread, run.first, end});
    if (end == run.end) continue;
    ended = run.thread;
    // These are in no order.
    for (auto id = std::ranges::lower_bound(loose, static_cast<ScopeId>(end));
         id != loose.end() && index_of(*id) < run.end; ++id) {
      if (scopes.start_ns[*id] <= range.end_ns)
        kept.push_back({run.thread, index_of(*id), index_of(*id) + 1});
    }
  }
  return kept;
}

std::span<const ThreadRun> runs_of(std::span<const ThreadRun> runs, ThreadId thread) {
  return {std::ranges::lower_bound(runs, thread, {}, &ThreadRun::thread),
          std::ranges::upper_bound(runs, thread, {}, &ThreadRun::thread)};
}

std::vector<ScopeId> scopes_by_thread(const Tables& tables) {
  std::vector<ScopeId> order;
  order.reserve(tables.scopes.size());
  for (const ThreadRun& run : thread_runs(tables)) {
    for (size_t row = run.first; row < run.end; ++row) order.push_back(static_cast<ScopeId>(row));
  }
  return order;
}

std::vector<size_t> ends_of_ordered_rows(const Tables& tables) {
  std::vector<size_t> ends;
  for (const ScopeId id : flagged_scopes(tables.scopes, {.asynchronous = true}))
    ends.insert(ends.end(), {index_of(id), index_of(id) + 1});
  const auto of_loose = std::ssize(ends);
  for (const ThreadRun& run : runs_by_row(tables, 0)) ends.push_back(run.end);
  std::inplace_merge(ends.begin(), ends.begin() + of_loose, ends.end());
  return ends;
}

std::vector<ScopeId> scopes_of_kind(const ScopeTable& scopes, ScopeKind kind) {
  std::vector<ScopeId> found;
  const std::string_view kinds(reinterpret_cast<const char*>(scopes.kind.data()), scopes.size());
  for (size_t row = 0; (row = kinds.find(static_cast<char>(kind), row)) != std::string_view::npos; ++row)
    found.push_back(static_cast<ScopeId>(row));
  return found;
}

std::vector<ScopeId> flagged_scopes(const ScopeTable& scopes, ScopeFlags wanted) {
  constexpr size_t kAtOnce = 2048;
  const auto* const flags = reinterpret_cast<const uint8_t*>(scopes.flags.data());
  const auto mask = std::bit_cast<uint8_t>(wanted);
  // Nearly all have none, and the C library compares fastest.
  static constexpr std::array<uint8_t, kAtOnce> kNone{};
  std::vector<ScopeId> found;
  for (size_t first = 0; first < scopes.size(); first += kAtOnce) {
    const size_t end = std::min(first + kAtOnce, scopes.size());
    if (std::memcmp(flags + first, kNone.data(), end - first) == 0) continue;
    for (size_t row = first; (row = find_row(std::span(flags, end), row,
                                             [mask](uint8_t own) -> uint8_t { return own & mask; })) < end;
         ++row)
      found.push_back(static_cast<ScopeId>(row));
  }
  return found;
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
