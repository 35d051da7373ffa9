#include "analysis/idle.hpp"

#include <algorithm>
#include <utility>

#include "analysis/durations.hpp"
#include "analysis/grouping.hpp"

namespace opscope {
namespace {

// The instants during which each thread's launch was awaited, with running totals for quick look-ups.
class Awaited {
 public:
  explicit Awaited(const Coverage& time) : ranges_(time.intervals()) {
    int64_t sum_ns = 0;
    before_ns_.reserve(ranges_.size());
    for (const Interval& range : ranges_)
      before_ns_.push_back(std::exchange(sum_ns, sum_ns + range.length_ns()));
  }

  bool empty() const { return ranges_.empty(); }
  int64_t within_ns(Interval range) {
    const size_t first = last_ = begun_by(range.start_ns, last_);
    return until_ns(range.end_ns, begun_by(range.end_ns, first)) - until_ns(range.start_ns, first);
  }

 private:
  size_t begun_by(int64_t time_ns, size_t guess) const {
    return partition_near(ranges_, guess, [&](const Interval& at) { return at.start_ns < time_ns; });
  }
  int64_t until_ns(int64_t time_ns, size_t begun) const {
    if (begun == 0) return 0;
    return before_ns_[begun - 1] + std::min(time_ns, ranges_[begun - 1].end_ns) - ranges_[begun - 1].start_ns;
  }

  size_t last_ = 0;
  std::span<const Interval> ranges_;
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

TimeByScope host_scopes_during(const Tables& tables, const Column<ThreadId, Coverage>& times) {
  Column<ThreadId, Awaited> awaited;
  for (const Coverage& time : times) awaited.emplace_back(time);
  if (std::ranges::all_of(awaited, &Awaited::empty)) return {};
  const ScopeTable& scopes = tables.scopes;
  Column<ScopeId, ScopeId> named(scopes.size(),
                                 ScopeId::none);  // itself or its nearest ancestor that is shown
  Column<ScopeId, int64_t> idle_ns(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    Awaited& of_thread = awaited[scopes.thread[id]];
    if (of_thread.empty()) continue;
    const ScopeId outer = scopes.parent[id] == ScopeId::none ? ScopeId::none : named[scopes.parent[id]];
    named[id] = says_what_the_host_did(scopes, id) ? id : outer;
    if (named[id] != id) continue;
    if (outer != ScopeId::none && idle_ns[outer] == 0 && scopes.end_ns[id] <= scopes.end_ns[outer]) continue;
    idle_ns[id] = of_thread.within_ns({scopes.start_ns[id], scopes.end_ns[id]});
    if (outer != ScopeId::none) idle_ns[outer] -= std::min(idle_ns[outer], idle_ns[id]);
  }
  GroupIndex index(tables.strings.size());
  std::vector<int64_t> sums_ns;
  for (const ScopeId id : scopes.ids()) {
    if (idle_ns[id] == 0) continue;
    const uint32_t group = index[{.name = scopes.name[id], .tag = static_cast<uint8_t>(scopes.kind[id])}];
    if (group == sums_ns.size()) sums_ns.push_back(0);
    accumulate(sums_ns[group], idle_ns[id]);
  }
  TimeByScope by_name;
  for (size_t group = 0; group < sums_ns.size(); ++group) {
    const GroupIndex::Key& key = index.keys()[group];
    by_name[{std::string(tables.strings[key.name]), static_cast<ScopeKind>(key.tag)}] = sums_ns[group];
  }
  return by_name;
}

}  // namespace

void IdleCauses::merge(const IdleCauses& other) {
  for (const auto field : {&IdleCauses::input_ns, &IdleCauses::sync_ns, &IdleCauses::not_launched_ns,
                           &IdleCauses::queued_ns, &IdleCauses::delayed_ns, &IdleCauses::unknown_ns})
    accumulate(this->*field, other.*field);
  for (const auto& [scope, time_ns] : other.host_scopes) accumulate(host_scopes[scope], time_ns);
}

std::vector<Gap> gaps_between(const Tables& tables, std::vector<TaskId>& tasks) {
  const auto start = [&](TaskId id) { return tables.tasks.start_ns[id]; };
  if (!std::ranges::is_sorted(tasks, {}, start)) std::ranges::stable_sort(tasks, {}, start);
  std::vector<Gap> gaps;
  gaps.reserve(tasks.size());
  int64_t busy_until_ns = -kTimeLimitNs;
  for (const TaskId id : tasks) {
    if (start(id) > busy_until_ns) gaps.push_back({{busy_until_ns, start(id)}, id});
    busy_until_ns = std::max(busy_until_ns, tables.tasks.end_ns[id]);
  }
  return gaps;
}

IdleTime::IdleTime(const Tables& tables, std::span<const Gap> gaps, const Coverage& wanted)
    : tables_(tables) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<Interval> unlaunched;
  unlaunched.reserve(gaps.size());
  Column<ThreadId, std::vector<Interval>> awaited(tables.threads.size());
  // A prefetching thread waits for input all the time, and holds nothing up by that.
  Column<ThreadId, uint8_t> drives_device(tables.threads.size());
  for (const auto& [range, next] : gaps) {
    const std::optional<Submission> submission = submission_of(tables, next);
    if (!submission) {
      causes_.unknown_ns += wanted.within_ns(range);
      continue;
    }
    drives_device[submission->thread] = 1;
    const int64_t launched_ns = std::clamp(submission->time_ns, range.start_ns, range.end_ns);
    (range.end_ns - launched_ns <= kLongestQueueGapNs ? causes_.queued_ns : causes_.delayed_ns) +=
        wanted.within_ns({launched_ns, range.end_ns});
    for (const Interval& part : wanted.touching({range.start_ns, launched_ns})) {
      unlaunched.push_back(Window{part.start_ns, part.end_ns}.clip({range.start_ns, launched_ns}));
      awaited[submission->thread].push_back(unlaunched.back());
    }
  }
  for (std::vector<Interval>& of_thread : awaited) awaited_.emplace_back(std::move(of_thread));
  if (unlaunched.empty()) return;

  for (const StepRow& step : tables.steps) {
    if (step.thread != ThreadId::none) drives_device[step.thread] = 1;
  }
  std::vector<Interval> waits, syncs;
  for (const ScopeId id : scopes.ids()) {
    if (!drives_device[scopes.thread[id]]) continue;
    if (scopes.kind[id] == ScopeKind::data) waits.push_back({scopes.start_ns[id], scopes.end_ns[id]});
    if (!scopes.flags[id].synchronizes) continue;
    syncs.push_back({scopes.start_ns[id], scopes.end_ns[id]});
    syncs_.push_back(id);
  }
  not_launched_ = Coverage(std::move(unlaunched));
  causes_.input_ns = not_launched_.remove(Coverage(waits));
  causes_.sync_ns = not_launched_.remove(Coverage(syncs));
  causes_.not_launched_ns = not_launched_.total_ns();
  waits.insert(waits.end(), syncs.begin(), syncs.end());
  blocked_ = Coverage(std::move(waits));
}

IdleCauses IdleTime::causes() const {
  IdleCauses all = causes_;
  all.host_scopes = host_scopes_during(tables_, awaited_);
  return all;
}

TimeByScope IdleTime::scopes_while_not_launched() const {
  Column<ThreadId, Coverage> busy = awaited_;
  for (Coverage& of_thread : busy) of_thread.remove(blocked_);
  return host_scopes_during(tables_, busy);
}

}  // namespace opscope
