#include "analysis/predict/dependencies.hpp"

#include <map>

#include "analysis/predict/linker.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/device_gaps.hpp"

namespace opscope {
namespace {

// The thread that launches most, or else has most scopes.
ThreadId busiest_thread(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  Column<ThreadId, std::tuple<bool, bool, size_t>> weights(tables.threads.size());
  for (const ScopeId id : scopes.ids()) {
    const ThreadId thread = scopes.thread[id];
    if (tables.processes[tables.threads[thread].process].role != Process::Role::main) continue;
    auto& [is_first, launches, count] = weights[thread];
    count += scopes.kind[id] != ScopeKind::python ? 1 : 0;
    // Autograd's thread may have more, and works for this one.
    is_first =
        count > 0 && tables.threads[thread].tid == tables.processes[tables.threads[thread].process].pid;
  }
  for (const ScopeId launch : tables.tasks.launch) {
    if (launch != ScopeId::none) std::get<1>(weights[scopes.thread[launch]]) = true;
  }
  const auto most = std::ranges::max_element(weights, {}, [](const auto& weight) {
    const auto& [is_first, launches, count] = weight;
    return std::tuple(launches, is_first, count);
  });
  return most != weights.end() && std::get<2>(*most) > 0 ? static_cast<ThreadId>(most - weights.begin())
                                                         : ThreadId::none;
}

// For each turn, the task that ends last on each stream.
std::vector<std::map<std::pair<int32_t, int64_t>, TaskId>> last_tasks(const Tables& tables,
                                                                      std::span<const Turn> turns,
                                                                      const Column<TaskId, PointId>& ends) {
  const TaskTable& tasks = tables.tasks;
  const StepFinder finder(tables);
  std::vector<std::map<std::pair<int32_t, int64_t>, TaskId>> lasts(turns.size());
  const SearchHint start_hint, end_hint;
  const auto first_turn = [&](const SearchHint& hint, auto is_before) {
    return turns.begin() + static_cast<ptrdiff_t>(hint.partition(turns, is_before));
  };
  for (const TaskId task : tasks.ids()) {
    if (ends[task] == PointId::none) continue;
    const int64_t end_ns = tasks.end_ns[task];
    auto turn = first_turn(end_hint, [&](const Turn& at) { return at.bounds.end_ns < end_ns; });
    const bool goes_by_time = tables.steps.empty() || (turn != turns.end() && is_timed_by_device(turn->step));
    if (const ScopeId launch = tasks.launch[task]; !goes_by_time) {
      if (launch == ScopeId::none) continue;
      const auto row = finder.find(tables.scopes.thread[launch], tables.scopes.start_ns[launch]);
      if (!row) continue;
      const int64_t start_ns = tables.steps[*row].start_ns;
      turn = first_turn(start_hint, [&](const Turn& at) { return at.step.start_ns < start_ns; });
      if (turn != turns.end() && turn->step.start_ns != start_ns) continue;
    }
    if (turn == turns.end() || end_ns > turn->bounds.end_ns) continue;
    auto& own = lasts[static_cast<size_t>(turn - turns.begin())];
    TaskId& last = own.try_emplace({tasks.device[task], tasks.stream[task]}, task).first->second;
    if (end_ns > tasks.end_ns[last]) last = task;
  }
  return lasts;
}

// As step_bounds() defines them.
void link_steps(Linker& linker, std::span<const Turn> turns, const Column<TaskId, PointId>& task_ends) {
  const auto lasts = last_tasks(linker.tables(), turns, task_ends);
  PointId last_done = PointId::none;
  for (size_t at = 0; at < turns.size(); ++at) {
    const auto& [step, bounds] = turns[at];
    const PointId begin = linker.add_point(bounds.start_ns);
    const PointId done = linker.add_point(bounds.end_ns);
    const bool follows = last_done != PointId::none && linker.time_ns(last_done) <= bounds.start_ns;
    if (at == 0 && linker.has_backlog()) linker.add_to_backlog(begin);
    if (follows) linker.link(last_done, begin, LinkType::step);
    if (!is_timed_by_device(step)) {
      // One that had to wait for a step outside the range begins when it did.
      if (follows || bounds.start_ns == step.start_ns)
        linker.link(linker.on_thread(step.thread, step.start_ns), begin, LinkType::step);
      linker.on_thread(step.thread, step.start_ns);
      linker.link(linker.on_thread(step.thread, step.end_ns), done, LinkType::step);
    }
    for (const auto& [stream, task] : lasts[at]) linker.link(task_ends[task], done, LinkType::step);
    linker.link(begin, done,
                lasts[at].empty() && is_timed_by_device(step) ? LinkType::waiting : LinkType::step);
    linker.add_step({turns[at], begin, done});
    last_done = done;
  }
}

}  // namespace

std::vector<Turn> turns_in(const Tables& tables, const Tables& rank) {
  std::vector<Turn> turns;
  if (census_of(rank)->finished == 0) {
    Interval all{kTimeLimitNs, -kTimeLimitNs};
    const auto widen = [&](int64_t start_ns, int64_t end_ns) {
      all = {std::min(all.start_ns, start_ns), std::max(all.end_ns, end_ns)};
    };
    const ThreadId thread = busiest_thread(tables);
    for (const ScopeId id : tables.scopes.ids()) {
      if (tables.scopes.thread[id] == thread && !tables.scopes.flags[id].excluded)
        widen(tables.scopes.start_ns[id], tables.scopes.end_ns[id]);
    }
    const Interval host = all;
    for (const TaskId id : tables.tasks.ids()) {
      if (tables.tasks.excluded[id] == 0) widen(tables.tasks.start_ns[id], tables.tasks.end_ns[id]);
    }
    // After its opening, such a run has only bursts of operators.
    if (const std::vector<Interval> light = light_gap_times(rank); !light.empty())
      all.end_ns = std::min(all.end_ns, light.front().start_ns);
    if (all.start_ns >= all.end_ns) return turns;
    const bool has_host = host.start_ns <= host.end_ns;
    all = tables.window.clip({has_host ? host.start_ns : all.start_ns, all.end_ns});
    if (all.start_ns > all.end_ns) return turns;
    const int64_t end_ns = has_host ? std::clamp(host.end_ns, all.start_ns, all.end_ns) : all.end_ns;
    return {
        {{.start_ns = all.start_ns, .end_ns = end_ns, .thread = has_host ? thread : ThreadId::none}, all}};
  }
  const std::vector<Interval> bounds = step_bounds(tables);
  for (size_t row = 0; row < bounds.size(); ++row) {
    const StepRow& step = tables.steps[row];
    if (!step.excluded && !step.unfinished) turns.push_back({step, bounds[row]});
  }
  return turns;
}

Dependencies find_dependencies(const Tables& tables, std::span<const Turn> turns) {
  Linker linker(tables, turns);
  const Column<TaskId, PointId> task_ends = link_devices(linker);
  const ThreadId own = turns[turns.size() / 2].step.thread;
  if (const ThreadId lead = own != ThreadId::none ? own : busiest_thread(tables); lead != ThreadId::none)
    link_host(linker, lead, turns);
  link_steps(linker, turns, task_ends);
  return std::move(linker).finish();
}

}  // namespace opscope
