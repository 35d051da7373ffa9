#include "analysis/devices/idle.hpp"

#include <algorithm>
#include <utility>

#include "analysis/durations.hpp"
#include "analysis/scope_time.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

constexpr int64_t kLongestQueueGapNs = 50'000;
constexpr int64_t kLongWaitNs = 1'000'000;

Submission submission_of(const Tables& tables, TaskId task) {
  if (!tables.submissions.empty()) {
    const auto known = std::ranges::lower_bound(tables.submissions, task, {}, &Submission::task);
    if (known != tables.submissions.end() && known->task == task) return *known;
  }
  const ScopeId launch = tables.tasks.launch[task];
  return launch != ScopeId::none ? Submission{tables.scopes.end_ns[launch], thread_of(tables, launch)}
                                 : Submission{};
}

std::vector<TaskId> all_tasks_of(const Tables& tables) {
  std::vector<TaskId> ids(tables.tasks.size());
  uint32_t row = 0;
  for (TaskId& id : ids) id = TaskId{row++};
  return ids;
}

Coverage without(Coverage time, const Coverage& other) {
  time.remove(other);
  return time;
}

}  // namespace

void IdleCauses::merge(const IdleCauses& other) {
  for (const auto field : {&IdleCauses::input_ns, &IdleCauses::sync_ns, &IdleCauses::not_launched_ns,
                           &IdleCauses::queued_ns, &IdleCauses::delayed_ns, &IdleCauses::unknown_ns})
    accumulate(this->*field, other.*field);
  for (const auto& [scope, time_ns] : other.host_scopes) accumulate(host_scopes[scope], time_ns);
}

IdleTime::IdleTime(const Tables& tables, std::vector<TaskId> tasks)
    : tables_(tables), tasks_(std::move(tasks)), groups_(tables.strings.size()) {
  const auto start = [starts = tables.tasks.start_ns.data()](TaskId id) { return starts[index_of(id)]; };
  put_in_order(tasks_, start);
  // A prefetching thread waits for input all the time, and holds nothing up by that.
  Column<ThreadId, uint32_t> drives_device(tables.threads.size());
  find_gaps(drives_device);
  for (const StepRow& step : tables.steps) {
    if (step.thread != ThreadId::none) drives_device[step.thread] = 1;
  }
  const ScopeTable& scopes = tables.scopes;
  const auto of_drivers = [&](std::vector<ScopeId> ids) {
    std::erase_if(ids, [&](ScopeId id) { return drives_device[scopes.thread[id]] == 0; });
    return ids;
  };
  syncs_ = of_drivers(flagged_scopes(scopes, {.synchronizes = true}));
  sync_time_ = time_of(scopes, syncs_);
  input_time_ = time_of(scopes, of_drivers(scopes_of_kind(scopes, ScopeKind::data)));
}

[[gnu::noinline, gnu::flatten]] void IdleTime::find_gaps(Column<ThreadId, uint32_t>& drives_device) {
  const Tables& tables = tables_;
  const int64_t *const starts_ns = tables.tasks.start_ns.data(), *const ends_ns = tables.tasks.end_ns.data();
  const ScopeId* const launches = tables.tasks.launch.data();
  gaps_.resize(tasks_.size());
  Gap* next = gaps_.data();
  int64_t until_ns = -kTimeLimitNs;
  // The launches lie too far apart for the processor to fetch them ahead by itself.
  constexpr size_t kAhead = 32;
  const TaskId* const no_more_ahead = tasks_.data() + tasks_.size() - std::min(tasks_.size(), kAhead);
  for (const TaskId& id : tasks_) {
    if (&id < no_more_ahead) {
      if (const ScopeId ahead = launches[index_of((&id)[kAhead])]; ahead != ScopeId::none)
        __builtin_prefetch(&tables.scopes.end_ns[ahead]);
    }
    if (const int64_t start_ns = starts_ns[index_of(id)]; start_ns > until_ns) {
      const Submission submission = submission_of(tables, id);
      *next++ = {until_ns, std::min(std::max(submission.time_ns, until_ns), start_ns), start_ns,
                 submission.thread};
      if (submission.thread != ThreadId::none) drives_device[submission.thread] = 1;
    }
    until_ns = std::max(until_ns, ends_ns[index_of(id)]);
  }
  gaps_.resize(static_cast<size_t>(next - gaps_.data()));
  busy_until_ns_ = until_ns;
  before_blocks_.resize(gaps_.size() / kGapsABlock + 1);
  Sums sums;
  for (size_t block = 1; block < before_blocks_.size(); ++block) {
    add_whole(sums, std::span(gaps_).subspan((block - 1) * kGapsABlock, kGapsABlock));
    before_blocks_[block] = sums;
  }
}

std::span<const IdleTime::Gap> IdleTime::gaps_in(Interval range) const {
  const size_t first = hint_.partition(gaps_, [&](const Gap& gap) { return gap.end_ns <= range.start_ns; });
  const size_t end = hint_.partition(gaps_, [&](const Gap& gap) { return gap.start_ns < range.end_ns; });
  return std::span(gaps_).subspan(first, std::max(first, end) - first);
}

void IdleTime::add(Sums& sums, const Gap& gap, int64_t start_ns, int64_t launched_ns, int64_t end_ns) {
  sums.idle_ns += end_ns - start_ns;
  if (gap.thread == ThreadId::none) [[unlikely]] {
    sums.unknown_ns += end_ns - start_ns;
    return;
  }
  sums.unlaunched_ns += launched_ns - start_ns;
  if (launched_ns - start_ns >= kLongWaitNs) [[unlikely]]
    sums.long_waits_ns += launched_ns - start_ns;
  if (gap.end_ns - gap.launched_ns > kLongestQueueGapNs) [[unlikely]]
    sums.delayed_ns += end_ns - launched_ns;
}

void IdleTime::add_whole(Sums& sums, std::span<const Gap> gaps) {
  for (const Gap& gap : gaps) add(sums, gap, gap.start_ns, gap.launched_ns, gap.end_ns);
}

[[gnu::noinline, gnu::flatten]] IdleTime::Sums IdleTime::sum(std::span<const Interval> wanted,
                                                             Window window) const {
  Sums sums;
  for (const Interval& whole : wanted) {
    const Interval range = window.clip(whole);
    const auto inside = [range](int64_t time_ns) {
      return std::min(std::max(time_ns, range.start_ns), range.end_ns);
    };
    const auto add_part = [&](const Gap& gap) {
      add(sums, gap, inside(gap.start_ns), inside(gap.launched_ns), inside(gap.end_ns));
    };
    // Only the first and the last may reach outside the range.
    const std::span<const Gap> gaps = gaps_in(range);
    if (!gaps.empty()) add_part(gaps.front());
    if (gaps.size() < 2) continue;
    add_part(gaps.back());
    const Gap *const all = gaps_.data(), *first = gaps.data() + 1, *const last = &gaps.back();
    const size_t first_block = (static_cast<size_t>(first - all) + kGapsABlock - 1) / kGapsABlock;
    if (const size_t end_block = static_cast<size_t>(last - all) / kGapsABlock; first_block < end_block) {
      add_whole(sums, {first, all + first_block * kGapsABlock});
      for (const auto field :
           {&Sums::idle_ns, &Sums::unknown_ns, &Sums::delayed_ns, &Sums::unlaunched_ns, &Sums::long_waits_ns})
        sums.*field += before_blocks_[end_block].*field - before_blocks_[first_block].*field;
      first = all + end_block * kGapsABlock;
    }
    add_whole(sums, {first, last});
  }
  return sums;
}

IdleTime::Split IdleTime::split(const Coverage& wanted) const {
  const Coverage without_input = without(wanted, input_time_);
  Split split{.unblocked = without(without_input, sync_time_)};
  IdleCauses& causes = split.causes;
  const auto take = [&](const Coverage& part, int64_t& unlaunched_ns) {
    const Sums sums = sum(part.intervals());
    unlaunched_ns = sums.unlaunched_ns;
    split.idle_ns += sums.idle_ns;
    causes.unknown_ns += sums.unknown_ns;
    causes.delayed_ns += sums.delayed_ns;
    causes.queued_ns += sums.idle_ns - sums.unlaunched_ns - sums.unknown_ns - sums.delayed_ns;
    return sums.long_waits_ns;
  };
  take(without(wanted, without_input), causes.input_ns);
  take(without(without_input, split.unblocked), causes.sync_ns);
  split.long_waits_ns = take(split.unblocked, causes.not_launched_ns);
  return split;
}

void IdleTime::add_scopes(const Coverage& wanted, int64_t sign, std::vector<int64_t>& sums_ns) {
  Column<ThreadId, std::vector<Interval>> awaited(tables_.threads.size());
  for (const Interval range : wanted.intervals()) {
    for (const Gap& gap : gaps_in(range)) {
      const int64_t start_ns = std::max(gap.start_ns, range.start_ns),
                    end_ns = std::min(gap.launched_ns, range.end_ns);
      if (gap.thread == ThreadId::none || start_ns >= end_ns) continue;
      Interval& added = awaited[gap.thread].emplace_back();
      added.start_ns = start_ns;
      added.end_ns = end_ns;
    }
  }
  const std::vector<int64_t> more_ns = time_by_innermost_scope(tables_, std::move(awaited), groups_);
  sums_ns.resize(more_ns.size());
  for (size_t group = 0; group < more_ns.size(); ++group) sums_ns[group] += sign * more_ns[group];
}

TimeByScope IdleTime::scopes_during(const Coverage& wanted) {
  const Coverage more = without(wanted, known_time_), less = without(known_time_, wanted);
  std::vector<int64_t> sums_ns;
  if (more.total_ns() < wanted.total_ns() - less.total_ns()) {
    sums_ns = known_sums_ns_;
    add_scopes(less, -1, sums_ns);
    add_scopes(more, 1, sums_ns);
  } else {
    add_scopes(wanted, 1, sums_ns);
  }
  TimeByScope by_name;
  for (size_t group = 0; group < sums_ns.size(); ++group) {
    const GroupIndex::Key& key = groups_.keys()[group];
    if (sums_ns[group] > 0)
      by_name[{std::string(tables_.strings[key.name]), static_cast<ScopeKind>(key.tag)}] = sums_ns[group];
  }
  if (wanted.total_ns() > known_time_.total_ns()) {
    known_time_ = wanted;
    known_sums_ns_ = std::move(sums_ns);
  }
  return by_name;
}

IdleTimes::IdleTimes(const Tables& tables) : tables_(tables) {
  std::map<int32_t, std::vector<TaskId>> ids;
  const std::span<const int32_t> devices(tables.tasks.device);
  int32_t differences = 0;
  for (const int32_t device : devices) differences |= device ^ devices.front();
  if (differences == 0 && !devices.empty()) {
    ids[devices.front()] = all_tasks_of(tables);
  } else {
    auto last = ids.end();
    for (const TaskId id : tables.tasks.ids()) {
      if (last == ids.end() || last->first != tables.tasks.device[id])
        last = ids.try_emplace(tables.tasks.device[id]).first;
      last->second.push_back(id);
    }
  }
  for (auto& [device, tasks] : ids) by_device_.try_emplace(device, tables, std::move(tasks));
}

IdleTime& IdleTimes::of_all_devices() {
  if (by_device_.size() == 1) return by_device_.begin()->second;
  return of_all_.emplace(tables_, all_tasks_of(tables_));
}

}  // namespace opscope
