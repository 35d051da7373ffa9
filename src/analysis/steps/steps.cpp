#include "analysis/steps/steps.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "analysis/steps/heard_waits.hpp"
#include "analysis/steps/host_work.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "analysis/steps/transfer_waits.hpp"
#include "analysis/steps/usual_scopes.hpp"
#include "model/device_gaps.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

constexpr Part kOrderWithDevice[] = {Part::compute, Part::communication, Part::memory,
                                     Part::runtime, Part::data,          Part::host};

// When each part was going on. A process that has steps answers for them alone, and a wait for input counts
// only for steps of its own thread. What is left is shared by all steps.
class Activity {
 public:
  Activity(const Tables& tables, std::span<const ThreadRun> runs)
      : tables_(tables),
        transfers_(tables),
        flagged_(flagged_scopes(tables.scopes, {.asynchronous = true, .is_step = true})),
        owners_(tables.processes.size(), 0) {
    size_t owner_count = 1;
    for (const StepRow& step : tables.steps) {
      if (step.thread == ThreadId::none) continue;
      size_t& owner = owners_[tables.threads[step.thread].process];
      if (owner == 0) owner = owner_count++;
    }
    std::vector<TimesByPart> intervals(owner_count);
    Column<ThreadId, std::vector<Interval>> waits(tables.threads.size());
    Column<ThreadId, std::vector<Interval>> operators(tables.threads.size()), others(tables.threads.size());
    const TaskTable& tasks = tables.tasks;
    intervals[0][index_of(Part::compute)].reserve(tasks.size());
    if (owner_count <= 2) {
      for (const Part part : {Part::runtime, Part::host})
        intervals.back()[index_of(part)].reserve(tasks.size() * 9 / 8);
    }
    for (const TaskId id : tasks.ids()) {
      static_assert(index_of(TaskClass::memory) == index_of(Part::memory));
      Interval& added = intervals[0][index_of(tasks.task_class[id])].emplace_back();
      added.start_ns = tasks.start_ns[id];
      added.end_ns = tasks.end_ns[id];
    }
    for (size_t kind = 0; kind < part_by_kind_.size(); ++kind)
      part_by_kind_[kind] = part_of(static_cast<ScopeKind>(kind), tables.has_device());
    for (auto next = runs.begin(); next != runs.end();) {
      const ThreadRun& run = *next;
      const std::span own = runs_of(runs, run.thread);
      next += std::ssize(own);
      if (!counts(run.thread)) continue;
      auto& lists = intervals[owners_[tables.threads[run.thread].process]];
      const auto swap_own_lists = [&] {
        std::swap(lists[index_of(Part::data)], waits[run.thread]);
        if (tables.has_device()) return;
        std::swap(lists[index_of(Part::compute)], operators[run.thread]);
        std::swap(lists[index_of(Part::host)], others[run.thread]);
      };
      swap_own_lists();
      add_scopes(own, lists);
      swap_own_lists();
    }
    compiles_ = time_of_kind(ScopeKind::compile);
    talks_ = time_of_kind(ScopeKind::communication);
    const Coverage unawaited = HeardWaits(tables).unawaited_time();
    talks_.remove(unawaited);
    if (!tables.has_device()) host_.emplace(tables, runs, std::move(operators), std::move(others), talks_);
    parts_.resize(owner_count);
    for (size_t owner = 0; owner < owner_count; ++owner) {
      for (size_t part = 0; part < kPartCount; ++part) {
        parts_[owner][part] = Coverage(std::move(intervals[owner][part]));
      }
      parts_[owner][index_of(Part::communication)].remove(unawaited);
    }
    for (std::vector<Interval>& of_thread : waits) waits_.add(Coverage(std::move(of_thread)));
  }

  // Each part has what it covers of `left` and no earlier part does. `left` is used up.
  PartTimes split(Coverage& left, const StepRow& step) {
    PartTimes parts_ns{};
    if (!host_) {
      for (const Part part : kOrderWithDevice) parts_ns[index_of(part)] = claim(left, part, step.thread);
      return parts_ns;
    }
    const std::vector<ThreadId> threads = host_->threads_for(step);
    const auto take = [&](Part part, const Coverage& (HostWork::*time_of_thread)(ThreadId) const) {
      for (const ThreadId thread : threads)
        parts_ns[index_of(part)] += left.remove((*host_.*time_of_thread)(thread));
    };
    parts_ns[index_of(Part::data)] = claim(left, Part::data, step.thread);
    take(Part::compute, &HostWork::computing);
    take(Part::host, &HostWork::compiling);
    parts_ns[index_of(Part::communication)] = claim(left, Part::communication, step.thread);
    take(Part::host, &HostWork::in_other_scopes);
    return parts_ns;
  }

  // Takes from `left` what `part` covers for a step of `thread`.
  int64_t claim(Coverage& left, Part part, ThreadId thread) const {
    if (part == Part::data) return thread == ThreadId::none ? 0 : left.remove(waits_[thread]);
    const int64_t shared_ns = left.remove(parts_[0][index_of(part)]);
    if (thread == ThreadId::none) return shared_ns;
    const Coverage& own = parts_[owners_[tables_.threads[thread].process]][index_of(part)];
    // No part comes after the host's.
    return shared_ns + (part == Part::host ? left.shared_ns(own) : left.remove(own));
  }

  void look_before(StepSplit& split, Interval gap, ThreadId thread) const {
    Coverage left({gap});
    split.input_before_ns = claim(left, Part::data, thread);
    split.communication_before_ns = left.remove(talks_);
  }
  int64_t compile_ns(Interval range) const { return compiles_.within_ns(range); }

 private:
  bool counts(ThreadId thread) const {
    return tables_.processes[tables_.threads[thread].process].role == Process::Role::main;
  }

  void add_scopes(std::span<const ThreadRun> runs, TimesByPart& lists) const {
    UsualScopes usual(tables_.scopes, part_by_kind_, lists);
    for (const ThreadRun& run : runs) {
      auto flagged = std::ranges::lower_bound(flagged_, static_cast<ScopeId>(run.first));
      for (size_t row = run.first; row < run.end; ++row) {
        while (flagged != flagged_.end() && index_of(*flagged) < row) ++flagged;
        row = usual.add(row, flagged != flagged_.end() ? std::min(index_of(*flagged), run.end) : run.end);
        if (row < run.end) add_any_scope(static_cast<ScopeId>(row), lists);
      }
    }
  }

  void add_any_scope(ScopeId id, TimesByPart& lists) const {
    const ScopeTable& scopes = tables_.scopes;
    const Part part = part_by_kind_[index_of(scopes.kind[id])];
    if (scopes.flags[id].is_step || part == Part::other) return;
    lists[index_of(part)].push_back(
        {part == Part::communication ? transfers_.start_ns(id) : scopes.start_ns[id], scopes.end_ns[id]});
  }

  Coverage time_of_kind(ScopeKind kind) const {
    const ScopeTable& scopes = tables_.scopes;
    std::vector<Interval> times;
    for (const ScopeId id : scopes_of_kind(scopes, kind)) {
      if (!scopes.flags[id].is_step && counts(scopes.thread[id]))
        times.push_back({transfers_.start_ns(id), scopes.end_ns[id]});
    }
    return Coverage(std::move(times));
  }

  const Tables& tables_;
  TransferWaits transfers_;
  std::vector<ScopeId> flagged_;
  PartByKind part_by_kind_{};
  Coverage compiles_, talks_;
  std::optional<HostWork> host_;  // with no device
  Column<ProcessId, size_t> owners_;
  std::vector<std::array<Coverage, kPartCount>> parts_;
  Column<ThreadId, Coverage> waits_;
};

// A loop may count from 0 in each epoch or request, or count in strides, as of samples.
bool is_renumbered(std::span<const StepRow> steps, size_t row) {
  if (row == 0) return false;
  const StepRow &before = steps[row - 1], &step = steps[row];
  if (before.excluded || before.unfinished || before.bare || before.thread != step.thread) return false;
  const auto stride_to = [&](size_t at) {
    return static_cast<uint64_t>(steps[at].index) - static_cast<uint64_t>(steps[at - 1].index);
  };
  return step.index <= before.index || (row > 1 && stride_to(row - 1) == stride_to(row)) ||
         (row + 1 < steps.size() && stride_to(row + 1) == stride_to(row));
}

Window time_of_windows_steps(const Tables& tables, std::span<const Interval> bounds) {
  Window time = tables.window;
  for (size_t row = 0; row < bounds.size() && !time.is_everything(); ++row) {
    const StepRow& step = tables.steps[row];
    const Interval whole{std::min(step.start_ns, bounds[row].start_ns),
                         std::max(step.end_ns, bounds[row].end_ns)};
    if (tables.window.touches(
            {std::min(whole.start_ns, row > 0 ? bounds[row - 1].end_ns : INT64_MAX), whole.end_ns}))
      time = {std::min(time.start_ns, whole.start_ns - 1), std::max(time.end_ns, whole.end_ns + 1)};
  }
  return time;
}

StepSplit* same_step(std::vector<StepSplit>& rows, const StepSplit& wanted) {
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    if (row->rank != wanted.rank || row->host_start_ns < wanted.host_start_ns) break;
    if (row->host_start_ns == wanted.host_start_ns && row->index == wanted.index) return &*row;
  }
  return nullptr;
}

void add_rest(StepSplit& step, StepSplit later) {
  // A piece may not see how late the tasks of the step before ended.
  step.start_ns = std::max(step.start_ns, later.start_ns);
  step.goes_on = later.goes_on;
  if (!later.is_rest) {
    step.phases = later.phases;
    step.is_rest = false;
  }
  for (const auto field : {&StepSplit::duration_ns, &StepSplit::input_before_ns,
                           &StepSplit::communication_before_ns, &StepSplit::compile_ns})
    accumulate(step.*field, later.*field);
  for (size_t part = 0; part < kPartCount; ++part) accumulate(step.parts_ns[part], later.parts_ns[part]);
  std::ranges::move(later.collectives, std::back_inserter(step.collectives));
}

}  // namespace

Part part_of(ScopeKind kind, bool has_device) {
  switch (kind) {
    case ScopeKind::data:
      return Part::data;
    case ScopeKind::python:
      return Part::other;
    case ScopeKind::runtime:
      return has_device ? Part::runtime : Part::host;
    case ScopeKind::op:
      return has_device ? Part::host : Part::compute;
    case ScopeKind::communication:
      return has_device ? Part::host : Part::communication;
    default:
      return Part::host;
  }
}

void StepsResult::merge(StepsResult other) {
  for (StepSplit& row : other.rows) {
    StepSplit* const known = row.is_partial ? same_step(rows, row) : nullptr;
    if (known == nullptr) {
      rows.push_back(std::move(row));
    } else {
      add_rest(*known, std::move(row));
    }
  }
  unfinished.insert(unfinished.end(), other.unfinished.begin(), other.unfinished.end());
  has_device = has_device || other.has_device;
  splits_light_steps = splits_light_steps || other.splits_light_steps;
}

StepsResult analyse_steps(const Tables& tables) { return analyse_steps_within(tables, step_bounds(tables)); }

StepsResult analyse_steps_within(const Tables& tables, std::span<const Interval> bounds) {
  StepsResult result{.has_device = tables.has_device()};
  if (tables.steps.empty()) return result;
  result.splits_light_steps = result.has_device && tables.steps.front().keeps_tasks;
  const int32_t rank = tables.rank.value_or(0);
  const std::vector<ThreadRun> runs = thread_runs_around(tables, time_of_windows_steps(tables, bounds));
  Activity activity(tables, runs);
  const StepContents contents(tables, runs);
  const Coverage gaps(device_gap_times(tables));
  const Window window = tables.window;
  const bool lone =
      window.is_everything() && std::count_if(tables.steps.begin(), tables.steps.end(),
                                              [](const StepRow& step) { return !step.unfinished; }) == 1;
  Coverage left;
  result.rows.reserve(bounds.size());
  for (size_t row = 0; row < bounds.size(); ++row) {
    const StepRow& step = tables.steps[row];
    const bool follows_a_gap = row > 0 && bounds[row - 1].end_ns < bounds[row].start_ns &&
                               !gaps.touching({bounds[row - 1].end_ns, bounds[row].start_ns}).empty();
    const bool follows = row > 0 && tables.steps[row - 1].index + 1 == step.index && !follows_a_gap;
    const Interval turn{
        follows ? std::min(bounds[row - 1].end_ns, bounds[row].start_ns) : bounds[row].start_ns,
        bounds[row].end_ns};
    const bool begins_here = window.holds(step.start_ns);
    if (step.excluded || (!begins_here && window.clip(turn).length_ns() == 0)) continue;
    if (step.unfinished) {
      if (begins_here) result.unfinished.push_back({rank, step.index, step.end_ns - step.start_ns});
      continue;
    }
    const Interval range = window.clip(bounds[row]);
    const Interval before = window.clip({turn.start_ns, bounds[row].start_ns});
    StepSplit split{.rank = rank,
                    .index = step.index,
                    .label = std::string(tables.strings[step.label]),
                    .warmup = step.warmup && !lone,
                    .start_ns = bounds[row].start_ns,
                    .duration_ns = range.length_ns(),
                    .phases = step.bare || !begins_here ? std::nullopt : contents.phases(row, bounds[row]),
                    .collectives = contents.collectives(step.bare ? Interval{} : range),
                    .detailed = step.detailed,
                    .slow = step.slow,
                    .bare = step.bare,
                    .in_gap = step.in_gap,
                    .host_start_ns = step.start_ns,
                    .compile_ns = activity.compile_ns(before) + activity.compile_ns(range),
                    .is_partial = !begins_here || !window.holds(turn.start_ns),
                    .is_rest = !begins_here,
                    .goes_on = bounds[row].end_ns > window.end_ns,
                    .follows_a_gap = follows_a_gap};
    if (!follows && !follows_a_gap && is_renumbered(tables.steps, row))
      split.renumbered_after_ns = std::max<int64_t>(bounds[row].start_ns - bounds[row - 1].end_ns, 0);
    if (before.length_ns() > 0) activity.look_before(split, before, step.thread);
    left.assign(step.bare ? Interval{} : range);
    const int64_t all_ns = left.total_ns();
    split.parts_ns = activity.split(left, step);
    split.parts_ns[index_of(Part::other)] =
        all_ns - std::reduce(split.parts_ns.begin(), split.parts_ns.end());
    result.rows.push_back(std::move(split));
  }
  return result;
}

StepSplit turn_of(const StepSplit& step, const StepSplit* before) {
  StepSplit turn = step;
  turn.collectives = std::vector<StepCollective>();
  if (before == nullptr || before->index + 1 != turn.index || turn.follows_a_gap) return turn;
  const int64_t gap_ns = turn.start_ns - (before->start_ns + before->duration_ns);
  if (gap_ns <= 0) return turn;
  turn.start_ns -= gap_ns;
  turn.duration_ns += gap_ns;
  turn.parts_ns[index_of(Part::data)] += turn.input_before_ns;
  turn.parts_ns[index_of(Part::communication)] += turn.communication_before_ns;
  turn.pause_ns = gap_ns - turn.input_before_ns - turn.communication_before_ns;
  turn.parts_ns[index_of(Part::other)] += turn.pause_ns;
  return turn;
}

std::vector<StepSplit> turns_of(std::span<const StepSplit> steps) {
  std::vector<StepSplit> turns;
  turns.reserve(steps.size());
  for (size_t at = 0; at < steps.size(); ++at)
    turns.push_back(turn_of(steps[at], at > 0 ? &steps[at - 1] : nullptr));
  return turns;
}

}  // namespace opscope
