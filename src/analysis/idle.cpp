#include "analysis/idle.hpp"

#include <algorithm>
#include <map>

#include "analysis/durations.hpp"

namespace opscope {
namespace {

// The instants during which each thread's launch was awaited, with running totals for quick look-ups.
class Awaited {
 public:
  // Ranges come in time order.
  void add(Interval range) {
    before_ns_.push_back(until_ns(range.start_ns));
    ranges_.push_back(range);
  }

  bool empty() const { return ranges_.empty(); }
  int64_t within_ns(Interval range) const { return until_ns(range.end_ns) - until_ns(range.start_ns); }

 private:
  int64_t until_ns(int64_t time_ns) const {
    const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [&](const Interval& at) { return at.start_ns < time_ns; });
    if (after == ranges_.begin()) return 0;
    const auto last = static_cast<size_t>(after - ranges_.begin()) - 1;
    return before_ns_[last] + std::min(time_ns, ranges_[last].end_ns) - ranges_[last].start_ns;
  }

  std::vector<Interval> ranges_;
  std::vector<int64_t> before_ns_;
};

constexpr int64_t kLongestQueueGapNs = 50'000;

std::optional<Submission> submission_of(const Tables& tables, TaskId task) {
  const auto known = std::ranges::lower_bound(tables.submissions, task, {}, &Submission::task);
  if (known != tables.submissions.end() && known->task == task) return *known;
  const ScopeId launch = tables.tasks.launch[task];
  if (launch == ScopeId::none) return std::nullopt;
  return Submission{tables.scopes.end_ns[launch], tables.scopes.thread[launch], task};
}

bool says_what_the_host_did(const ScopeTable& scopes, ScopeId id) {
  return scopes.kind[id] != ScopeKind::runtime && !scopes.flags[id].is_step && !scopes.flags[id].asynchronous;
}

std::vector<IdleCauses::HostScope> host_scopes_during(const Tables& tables,
                                                      const Column<ThreadId, Awaited>& awaited) {
  const ScopeTable& scopes = tables.scopes;
  Column<ScopeId, ScopeId> named(scopes.size(),
                                 ScopeId::none);  // itself or its nearest ancestor that is shown
  Column<ScopeId, int64_t> idle_ns(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    const Awaited& of_thread = awaited[scopes.thread[id]];
    if (of_thread.empty()) continue;
    const ScopeId outer = scopes.parent[id] == ScopeId::none ? ScopeId::none : named[scopes.parent[id]];
    named[id] = says_what_the_host_did(scopes, id) ? id : outer;
    if (named[id] != id) continue;
    idle_ns[id] = of_thread.within_ns({scopes.start_ns[id], scopes.end_ns[id]});
    if (outer != ScopeId::none) idle_ns[outer] -= std::min(idle_ns[outer], idle_ns[id]);
  }
  std::map<std::pair<std::string_view, ScopeKind>, int64_t> by_name;
  for (const ScopeId id : scopes.ids()) {
    if (idle_ns[id] > 0) accumulate(by_name[{tables.strings[scopes.name[id]], scopes.kind[id]}], idle_ns[id]);
  }
  std::vector<IdleCauses::HostScope> rows;
  rows.reserve(by_name.size());
  for (const auto& [key, sum_ns] : by_name) rows.push_back({std::string(key.first), key.second, sum_ns});
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto& a, const auto& b) { return a.idle_ns > b.idle_ns; });
  return rows;
}

}  // namespace

IdleCauses explain_idle(const Tables& tables, std::span<const Gap> gaps) {
  const ScopeTable& scopes = tables.scopes;
  IdleCauses causes;
  std::vector<Interval> unlaunched;
  Column<ThreadId, Awaited> awaited(tables.threads.size());
  for (const auto& [range, next] : gaps) {
    const std::optional<Submission> submission = submission_of(tables, next);
    if (!submission) {
      causes.unknown_ns += range.end_ns - range.start_ns;
      continue;
    }
    const int64_t launched_ns = std::clamp(submission->time_ns, range.start_ns, range.end_ns);
    (range.end_ns - launched_ns <= kLongestQueueGapNs ? causes.queued_ns : causes.delayed_ns) +=
        range.end_ns - launched_ns;
    if (launched_ns == range.start_ns) continue;
    unlaunched.push_back({range.start_ns, launched_ns});
    awaited[submission->thread].add(unlaunched.back());
  }
  if (unlaunched.empty()) return causes;

  // A prefetching thread waits for input all the time, and holds nothing up by that.
  Column<ThreadId, uint8_t> drives_device(tables.threads.size());
  for (const ThreadId thread : tables.threads.ids()) drives_device[thread] = awaited[thread].empty() ? 0 : 1;
  for (const StepRow& step : tables.steps) {
    if (step.thread != ThreadId::none) drives_device[step.thread] = 1;
  }
  std::vector<Interval> waits;
  std::vector<Interval> syncs;
  for (const ScopeId id : scopes.ids()) {
    if (!drives_device[scopes.thread[id]]) continue;
    if (scopes.kind[id] == ScopeKind::data) waits.push_back({scopes.start_ns[id], scopes.end_ns[id]});
    if (scopes.flags[id].synchronizes) syncs.push_back({scopes.start_ns[id], scopes.end_ns[id]});
  }
  Coverage left(std::move(unlaunched));
  causes.input_ns = left.remove(Coverage(std::move(waits)));
  causes.sync_ns = left.remove(Coverage(std::move(syncs)));
  causes.not_launched_ns = left.total_ns();
  causes.host_scopes = host_scopes_during(tables, awaited);
  return causes;
}

}  // namespace opscope
