#include "analysis/steps/host_work.hpp"

#include <optional>
#include <utility>

namespace opscope {
namespace {

enum class OperatorSort : uint8_t { unknown, other, aten, engine, collective_call, collective_wait };

class OperatorSorts {
 public:
  explicit OperatorSorts(const Tables& tables) : tables_(tables), by_name_(tables.strings.size()) {}

  [[gnu::always_inline]] OperatorSort of(ScopeId id) {
    const StringId name = tables_.scopes.name[id];
    if (by_name_[name] == OperatorSort::unknown) by_name_[name] = look_up(tables_.strings[name]);
    return by_name_[name];
  }

 private:
  [[gnu::noinline]] static OperatorSort look_up(std::string_view name) {
    if (name.starts_with("aten::")) return OperatorSort::aten;
    if (name.starts_with("autograd::engine::")) return OperatorSort::engine;
    if (name.starts_with("c10d::") || name == "record_param_comms") return OperatorSort::collective_call;
    return name.find("c10d_functional") != std::string_view::npos ? OperatorSort::collective_wait
                                                                  : OperatorSort::other;
  }

  const Tables& tables_;
  Column<StringId, OperatorSort> by_name_;
};

// Nothing records a wait for a collective. It shows as a stretch in which a thread begins nothing until a
// collective ends, in a scope that does no arithmetic of its own.
class WaitFinder {
 public:
  WaitFinder(const Tables& tables, const Coverage& talks)
      : scopes_(tables.scopes), talks_(talks), sorts_(tables) {
    for (const ScopeId id : scopes_of_kind(scopes_, ScopeKind::communication))
      ends_ns_.push_back(scopes_.end_ns[id]);
    std::ranges::sort(ends_ns_);
  }

  Coverage of_thread(std::span<const ThreadRun> runs) {
    now_ns_ = -kTimeLimitNs;
    next_end_ = 0;
    for (const ThreadRun& run : runs) {
      for (size_t row = run.first; row < run.end; ++row) {
        const auto id = static_cast<ScopeId>(row);
        if (scopes_.flags[id].asynchronous) continue;
        leave_until(scopes_.start_ns[id]);
        pass_until(scopes_.start_ns[id]);
        if (!open_.empty() && sorts_.of(id) == OperatorSort::collective_call) open_.back().has_called = true;
        open_.push_back({id, false});
        if (open_.size() == 1) row = last_before_talk(row, run.end);
      }
    }
    leave_until(kTimeLimitNs);
    return Coverage(std::exchange(waits_, {}));
  }

 private:
  struct Open {
    ScopeId id;
    bool has_called;  // a collective, as an autograd function of tensor parallelism does
  };

  // Outermost scopes that are over before the next collective begins have no wait in them, and most are.
  size_t last_before_talk(size_t row, size_t end) {
    const int64_t* const ends_ns = scopes_.end_ns.data();
    const int64_t talk_ns = talks_.next_ns(now_ns_);
    if (ends_ns[row] >= talk_ns) return row;
    while (row + 1 < end && ends_ns[row + 1] < talk_ns) ++row;
    open_.clear();
    return row;
  }

  void leave_until(int64_t time_ns) {
    for (; !open_.empty() && scopes_.end_ns[open_.back().id] <= time_ns; open_.pop_back())
      pass_until(scopes_.end_ns[open_.back().id]);
  }

  void pass_until(int64_t time_ns) {
    if (time_ns <= now_ns_) return;
    const Interval stretch{std::exchange(now_ns_, time_ns), time_ns};
    if (open_.empty()) return;
    const ScopeId id = open_.back().id;
    if (scopes_.kind[id] == ScopeKind::communication) {
      waits_.push_back(stretch);
      return;
    }
    while (next_end_ < ends_ns_.size() && ends_ns_[next_end_] <= stretch.start_ns) ++next_end_;
    // The thread may wake a little before the collective's end is recorded.
    if (next_end_ == ends_ns_.size() || ends_ns_[next_end_] - stretch.end_ns > stretch.length_ns() / 8)
      return;
    const OperatorSort sort = sorts_.of(id);
    const bool may_compute =
        sort == OperatorSort::aten || (sort == OperatorSort::other && !open_.back().has_called);
    if (scopes_.kind[id] == ScopeKind::op && may_compute) return;
    for (const Interval talk : talks_.touching(stretch))
      waits_.push_back({std::max(talk.start_ns, stretch.start_ns), std::min(talk.end_ns, stretch.end_ns)});
  }

  const ScopeTable& scopes_;
  const Coverage& talks_;
  OperatorSorts sorts_;
  std::vector<int64_t> ends_ns_;
  size_t next_end_ = 0;
  int64_t now_ns_ = 0;
  std::vector<Open> open_;
  std::vector<Interval> waits_;
};

bool runs_across(const Coverage& time, int64_t moment_ns) {
  return time.within_ns({moment_ns - 1, moment_ns + 1}) == 2;
}

}  // namespace

HostWork::HostWork(const Tables& tables, std::span<const ThreadRun> runs,
                   Column<ThreadId, std::vector<Interval>> operators,
                   Column<ThreadId, std::vector<Interval>> others, const Coverage& talks)
    : tables_(tables), threads_(tables.threads.size()), has_steps_(tables.processes.size()) {
  const ScopeTable& scopes = tables.scopes;
  for (const StepRow& step : tables.steps) {
    if (step.thread != ThreadId::none) has_steps_[tables.threads[step.thread].process] = 1;
  }
  Column<ThreadId, std::vector<Interval>> compiles(threads_.size());
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::compile)) {
    if (!scopes.flags[id].is_step)
      compiles[scopes.thread[id]].push_back({scopes.start_ns[id], scopes.end_ns[id]});
  }
  std::optional<WaitFinder> waits;
  if (!talks.intervals().empty()) waits.emplace(tables, talks);
  size_t with_operators = 0;
  for (const ThreadId thread : tables.threads.ids()) {
    if (operators[thread].empty() && others[thread].empty()) continue;
    active_.push_back(thread);
    waking_.emplace_back(INT64_MIN, thread);
    with_operators += operators[thread].empty() ? 0 : 1;
    OfThread& own = threads_[thread];
    own.operators = Coverage(std::move(operators[thread]));
    own.others = Coverage(std::move(others[thread]));
    own.compiling = Coverage(std::move(compiles[thread]));
    own.computing = own.operators;
    own.computing.remove(own.compiling);
    if (!waits || own.operators.intervals().empty()) continue;
    const std::span<const ThreadRun> own_runs = runs_of(runs, thread);
    own.computing.remove(waits->of_thread(own_runs));
  }
  if (with_operators > 0) tell_threads_apart(runs);
}

void HostWork::tell_threads_apart(std::span<const ThreadRun> runs) {
  const ScopeTable& scopes = tables_.scopes;
  const auto runs_every_step = [&](ThreadId thread) {
    return std::ranges::all_of(tables_.steps, [&](const StepRow& step) { return step.thread == thread; });
  };
  if (active_.size() == 1 && runs_every_step(active_[0])) return;
  struct Times {
    std::vector<Interval> pytorch, backward, layers;
  };
  Column<ThreadId, Times> times(threads_.size());
  OperatorSorts sorts(tables_);
  const ThreadId first = tables_.steps.front().thread;
  const ThreadId alone_with_steps = runs_every_step(first) ? first : ThreadId::none;
  for (const ThreadRun& run : runs) {
    if (run.thread == alone_with_steps) continue;
    Times& own = times[run.thread];
    for (size_t row = run.first; row < run.end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      const Interval range{scopes.start_ns[id], scopes.end_ns[id]};
      if (scopes.kind[id] == ScopeKind::module) own.layers.push_back(range);
      if (sorts.of(id) == OperatorSort::aten) own.pytorch.push_back(range);
      if (sorts.of(id) == OperatorSort::engine) own.backward.push_back(range);
    }
  }
  for (const ThreadId thread : active_) {
    threads_[thread].pytorch = Coverage(std::move(times[thread].pytorch));
    threads_[thread].backward = Coverage(std::move(times[thread].backward));
    threads_[thread].layers = Coverage(std::move(times[thread].layers));
  }
}

std::vector<ThreadId> HostWork::threads_for(const StepRow& step) {
  std::vector<ThreadId> found;
  for (; !waking_.empty() && waking_.front().first <= step.end_ns; waking_.pop_back()) {
    std::ranges::pop_heap(waking_, std::greater());
    found.push_back(waking_.back().second);
  }
  std::erase_if(found, [&](ThreadId thread) {
    int64_t next_ns = INT64_MAX;
    for (const Coverage* time : {&threads_[thread].operators, &threads_[thread].others})
      next_ns = std::min(next_ns, time->next_ns(step.start_ns));
    waking_.emplace_back(next_ns, thread);
    std::ranges::push_heap(waking_, std::greater());
    return next_ns > step.end_ns || !works_for(step, thread);
  });
  return found;
}

// A worker keeps within the step, and the step's thread waits for it. A background thread goes its own way.
bool HostWork::works_for(const StepRow& step, ThreadId thread) const {
  const ProcessId process = tables_.threads[thread].process;
  if (thread == step.thread || has_steps_[process] == 0) return true;
  if (step.thread == ThreadId::none || process != tables_.threads[step.thread].process) return false;
  const Interval range{step.start_ns, step.end_ns};
  const OfThread& own = threads_[step.thread];
  const OfThread& other = threads_[thread];
  const std::span<const Interval> work = other.operators.touching(range);
  if (work.empty() || !other.backward.touching(range).empty()) return true;
  const bool only_hands_out = own.operators.touching(range).empty();
  const bool overruns =
      runs_across(other.operators, range.start_ns) || runs_across(other.operators, range.end_ns);
  // Other runtimes have pools, which work beside the step's thread or after it has queued their work.
  if (other.pytorch.touching(range).empty()) return only_hands_out || !overruns;
  if (overruns || only_hands_out) return !overruns;
  const bool runs_layers = !other.layers.touching(range).empty();
  const Interval all{work.front().start_ns, work.back().end_ns};
  const bool is_awaited = runs_layers || own.others.within_ns(all) == all.length_ns();
  return is_awaited &&
         std::ranges::all_of(work, [&](Interval at) { return own.operators.touching(at).empty(); });
}

}  // namespace opscope
