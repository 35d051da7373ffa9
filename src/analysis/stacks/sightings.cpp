#include "analysis/stacks/sightings.hpp"

#include <span>

#include "model/scans.hpp"
#include "model/threads_by_tid.hpp"

namespace opscope {
namespace {

constexpr int64_t kMostLooksAtCalls = 20'000, kLeastIntervalNs = 10'000;

// The sightings are of one thread, in the order of their times.
void find_open_scopes(const ScopeTable& scopes, std::span<const ThreadRun> runs,
                      std::span<Sighting> sightings) {
  auto next = sightings.begin();
  ScopeId last = ScopeId::none;
  const auto settle_before = [&](int64_t time_ns) {
    for (; next != sightings.end() && next->sample.time_ns < time_ns; ++next) {
      while (last != ScopeId::none && scopes.end_ns[last] < next->sample.time_ns) last = scopes.parent[last];
      next->scope = last;
    }
  };
  // Thousands of scopes may lie between two samples.
  constexpr size_t kStride = 32;
  const auto is_before_next = [&](ScopeId id) {
    return !scopes.flags[id].asynchronous && scopes.start_ns[id] <= next->sample.time_ns;
  };
  for (const ThreadRun& run : runs_of(runs, sightings.front().thread)) {
    for (size_t row = run.first; row < run.end && next != sightings.end(); ++row) {
      while (row + kStride < run.end && is_before_next(static_cast<ScopeId>(row + kStride))) row += kStride;
      const auto id = static_cast<ScopeId>(row);
      if (scopes.flags[id].asynchronous) continue;
      settle_before(scopes.start_ns[id]);
      last = id;
    }
  }
  settle_before(INT64_MAX);
}

void find_all_open_scopes(const Tables& tables, std::vector<Sighting>& sightings) {
  const auto thread_of = [](const Sighting& at) { return std::pair(at.sample.process, at.sample.tid); };
  std::ranges::stable_sort(sightings, {},
                           [&](const Sighting& at) { return std::pair(thread_of(at), at.sample.time_ns); });
  const std::vector<ThreadRun> runs = thread_runs(tables);
  for (auto first = sightings.begin(); first != sightings.end();) {
    const auto end = std::ranges::upper_bound(first, sightings.end(), thread_of(*first), {}, thread_of);
    find_open_scopes(tables.scopes, runs, {first, end});
    first = end;
  }
}

std::vector<Sighting> sightings_of_samples(const Tables& tables, const ThreadRoles& roles, StackTree& tree,
                                           int64_t since_ns) {
  Column<FrameId, uint32_t> nodes;
  std::map<std::tuple<StringId, StringId, int32_t, int32_t, uint64_t>, uint32_t> places;
  const auto counts = [&](const StackSample& sample) {
    return sample.count > 0 && !sample.excluded && sample.time_ns > since_ns &&
           tables.window.holds(sample.time_ns);
  };
  // A piece has the frames of its whole rank.
  Column<FrameId, uint8_t> is_seen(tables.frames.size());
  for (const StackSample& sample : tables.samples) {
    for (FrameId id = counts(sample) ? sample.frame : FrameId::none; id != FrameId::none && is_seen[id] == 0;
         id = tables.frames[id].caller)
      is_seen[id] = 1;
  }
  for (const FrameId id : tables.frames.ids()) {
    if (is_seen[id] == 0) {
      nodes.push_back(0);
      continue;
    }
    const StackFrame& frame = tables.frames[id];
    uint32_t& place = places[{frame.function, frame.file, frame.first_line, frame.line, frame.file_hash}];
    if (place == 0) place = tree.add_place(source_of(tables, id));
    nodes.push_back(tree.add_node(frame.caller != FrameId::none ? nodes[frame.caller] : 0, place));
  }
  const ThreadsByTid threads(tables);
  std::vector<Sighting> sightings;
  for (const StackSample& sample : tables.samples) {
    if (!counts(sample)) continue;
    Sighting& seen = sightings.emplace_back(
        Sighting{sample, sample.frame != FrameId::none ? nodes[sample.frame] : 0,
                 roles.of(sample.process, sample.tid, sample.time_ns), threads.of(sample)});
    seen.is_idle =
        seen.role == ThreadRole::launcher
            ? is_waiting(sample.state) || tree.nodes[seen.node].own == 0
            : seen.role != ThreadRole::steps && is_waiting(sample.state) && tree.nodes[seen.node].own == 0;
  }
  find_all_open_scopes(tables, sightings);
  return sightings;
}

std::vector<Sighting> sightings_of_calls(const Tables& tables, const ThreadRoles& roles,
                                         const TracedCalls& calls, const StackTree& tree) {
  const ScopeTable& scopes = tables.scopes;
  Column<ThreadId, Interval> spans(tables.threads.size(), {kTimeLimitNs, -kTimeLimitNs});
  for (const ScopeId id : scopes.ids()) {
    Interval& span = spans[scopes.thread[id]];
    if (calls.call[id] == id)
      span = {std::min(span.start_ns, scopes.start_ns[id]), std::max(span.end_ns, scopes.end_ns[id])};
  }
  const auto threads =
      std::ranges::count_if(spans, [](Interval span) { return span.start_ns < span.end_ns; });
  const int64_t interval_ns = std::max(
      (tables.end_ns - tables.start_ns) / kMostLooksAtCalls * std::clamp<int64_t>(threads / 8, 1, 1024),
      kLeastIntervalNs);
  std::vector<Sighting> sightings;
  for (const ThreadId id : tables.threads.ids()) {
    const Thread& thread = tables.threads[id];
    if (spans[id].start_ns >= spans[id].end_ns) continue;
    for (int64_t time_ns = spans[id].start_ns + interval_ns / 2; time_ns < spans[id].end_ns;
         time_ns += interval_ns) {
      if (!tables.window.holds(time_ns)) continue;
      sightings.push_back({.sample = {.time_ns = time_ns,
                                      .process = thread.process,
                                      .tid = thread.tid,
                                      .duration_ns = interval_ns,
                                      .count = 1},
                           .role = roles.of(thread.process, thread.tid, time_ns),
                           .thread = id});
    }
  }
  find_all_open_scopes(tables, sightings);
  std::erase_if(sightings, [&](const Sighting& seen) {
    return seen.scope == ScopeId::none || calls.node[seen.scope] == 0 || scopes.flags[seen.scope].excluded;
  });
  for (Sighting& seen : sightings) {
    seen.node = calls.node[seen.scope];
    seen.is_idle = looks_idle(tree, seen.node, seen.role);
  }
  return sightings;
}

}  // namespace

ThreadRoles::ThreadRoles(const Tables& rank) : rank_(rank), census_(census_of(rank)) {
  for (const auto& [id, away] : census_->threads) {
    const Thread& thread = rank.threads[id];
    with_steps_[{thread.process, thread.tid}] = &away;
  }
}

ThreadRole ThreadRoles::of(ProcessId process, int64_t tid, int64_t time_ns) const {
  const Process& row = rank_.processes[process];
  if (row.role != Process::Role::main)
    return row.role == Process::Role::helper ? ThreadRole::helper : ThreadRole::launcher;
  if (with_steps_.empty()) return tid == row.pid ? ThreadRole::steps : ThreadRole::other;
  const auto found = with_steps_.find({process, tid});
  if (found == with_steps_.end()) return ThreadRole::other;
  const std::vector<Interval>& away = *found->second;
  const auto next = std::partition_point(away.begin(), away.end(),
                                         [&](const Interval& at) { return at.end_ns <= time_ns; });
  return next != away.end() && next->start_ns < time_ns ? ThreadRole::other : ThreadRole::steps;
}

std::vector<Sighting> sightings_of(const Tables& tables, const Tables& rank, StackTree& tree,
                                   int64_t since_ns) {
  if (!tables.samples.empty()) return sightings_of_samples(tables, ThreadRoles(rank), tree, since_ns);
  const TracedCalls calls(tables, tree);
  return calls.empty() ? std::vector<Sighting>() : sightings_of_calls(tables, ThreadRoles(rank), calls, tree);
}

bool looks_idle(const StackTree& tree, uint32_t node, ThreadRole role) {
  return role != ThreadRole::steps && tree.nodes[node].own == 0 &&
         tree.place_of(node).owner == CodeOwner::python;
}

ScopeId operator_around(const Tables& tables, ScopeId scope) {
  const ScopeTable& scopes = tables.scopes;
  ScopeId found = ScopeId::none;
  for (; scope != ScopeId::none; scope = scopes.parent[scope]) {
    if (scopes.kind[scope] != ScopeKind::op && scopes.kind[scope] != ScopeKind::runtime) break;
    // Autograd's and a compiler's ranges are operators too, and may hold any Python.
    if (found == ScopeId::none || scopes.kind[found] == ScopeKind::runtime ||
        tables.strings[scopes.name[scope]].starts_with("aten::"))
      found = scope;
  }
  return found;
}

}  // namespace opscope
