#include "analysis/stalls.hpp"

#include "analysis/durations.hpp"

namespace opscope {
namespace {

constexpr int64_t kLongWaitNs = 1'000'000;

Coverage judged_time(const Tables& tables, const StepChoice& choice) {
  std::vector<Interval> ranges;
  const std::vector<Interval> bounds = step_bounds(tables);
  for (size_t row = 0; row < bounds.size(); ++row) {
    const StepRow& step = tables.steps[row];
    if (!step.excluded && !step.unfinished && choice.has_operators(step))
      ranges.push_back(tables.window.clip(bounds[row]));
  }
  if (choice.has_steps) return Coverage(std::move(ranges));
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : tables.tasks.ids()) {
    if (!tables.tasks.excluded[id])
      span = {std::min(span.start_ns, tables.tasks.start_ns[id]),
              std::max(span.end_ns, tables.tasks.end_ns[id])};
  }
  return Coverage({tables.window.clip(span)});
}

std::string_view place_of_sync(const Tables& tables, ScopeId call) {
  const ScopeTable& scopes = tables.scopes;
  ScopeId place = call;
  for (ScopeId up = scopes.parent[call]; up != ScopeId::none; up = scopes.parent[up]) {
    if (scopes.kind[up] != ScopeKind::op && scopes.kind[up] != ScopeKind::runtime) break;
    // Autograd's and a compiler's ranges are operators too, and say less than what is in them.
    if (scopes.kind[place] != ScopeKind::op || tables.strings[scopes.name[up]].starts_with("aten::"))
      place = up;
  }
  return tables.strings[scopes.name[place]];
}

// Had the host not waited for a busy device, it would have been that far ahead with its launches. So as much
// of the idle time that follows is the synchronisation's doing.
void charge_syncs(const Tables& tables, const IdleTime& idle, const Coverage& gaps, const Coverage& judged,
                  Stalls& stalls) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<ScopeId> calls = idle.syncs();
  std::ranges::stable_sort(calls, {}, [&](ScopeId id) { return scopes.end_ns[id]; });
  int64_t lead_ns = 0;
  int64_t until_ns = -kTimeLimitNs;
  Stalls::Sync* culprit = nullptr;
  for (size_t at = 0; at < calls.size(); ++at) {
    const Interval call{std::max(scopes.start_ns[calls[at]], until_ns), scopes.end_ns[calls[at]]};
    until_ns = call.end_ns;
    const int64_t blocked_ns = call.length_ns() - gaps.within_ns(call);
    const bool is_judged = judged.within_ns({call.start_ns, call.start_ns + 1}) > 0;
    Stalls::Sync& own = stalls.syncs[std::string(place_of_sync(tables, calls[at]))];
    own.calls += is_judged ? 1 : 0;
    accumulate(own.blocked_ns, judged.within_ns(call));
    // A wait in warm-up is gone from the steps that follow, and lends them only its own.
    lead_ns = is_judged ? lead_ns + blocked_ns : blocked_ns;
    if (culprit == nullptr || blocked_ns >= lead_ns / 10) culprit = &own;
    const int64_t next_ns = at + 1 < calls.size() ? scopes.end_ns[calls[at + 1]] : kTimeLimitNs;
    const int64_t cost_ns = std::min(lead_ns, idle.not_launched().within_ns({call.end_ns, next_ns}));
    lead_ns -= cost_ns;
    culprit->idle_ns += cost_ns;
    stalls.sync_ns += cost_ns;
    stalls.launch_ns -= cost_ns;
  }
}

}  // namespace

void Stalls::merge(const Stalls& other) {
  for (const auto field :
       {&Stalls::judged_ns, &Stalls::idle_ns, &Stalls::input_ns, &Stalls::sync_ns, &Stalls::launch_ns,
        &Stalls::delayed_ns, &Stalls::unknown_ns, &Stalls::long_waits_ns, &Stalls::tasks, &Stalls::task_ns})
    accumulate(this->*field, other.*field);
  for (const auto& [scope, time_ns] : other.host_scopes) accumulate(host_scopes[scope], time_ns);
  for (const auto& [place, sync] : other.syncs) {
    for (const auto field : {&Sync::calls, &Sync::blocked_ns, &Sync::idle_ns})
      accumulate(syncs[place].*field, sync.*field);
  }
}

Stalls analyse_stalls(const Tables& tables, const StepChoice& choice) {
  if (!tables.has_device()) return {};
  const Coverage judged = judged_time(tables, choice);
  Stalls stalls{.judged_ns = judged.total_ns()};
  std::vector<TaskId> ids;
  ids.reserve(tables.tasks.size());
  for (const TaskId id : tables.tasks.ids()) {
    ids.push_back(id);
    if (judged.within_ns({tables.tasks.start_ns[id], tables.tasks.start_ns[id] + 1}) == 0) continue;
    ++stalls.tasks;
    accumulate(stalls.task_ns, tables.tasks.duration_ns(id));
  }
  const std::vector<Gap> gaps = gaps_between(tables, ids);
  std::vector<Interval> gap_ranges;
  for (const Gap& gap : gaps) {
    gap_ranges.push_back(gap.range);
    stalls.idle_ns += judged.within_ns(gap.range);
  }
  int64_t busy_until_ns = -kTimeLimitNs;
  for (const int64_t end_ns : tables.tasks.end_ns) busy_until_ns = std::max(busy_until_ns, end_ns);
  stalls.idle_ns += judged.within_ns({busy_until_ns, kTimeLimitNs});
  const IdleTime idle(tables, gaps, judged);
  stalls.input_ns = idle.times().input_ns;
  stalls.delayed_ns = idle.times().delayed_ns;
  stalls.unknown_ns = idle.times().unknown_ns;
  stalls.launch_ns = idle.times().not_launched_ns;
  stalls.host_scopes = idle.scopes_while_not_launched();
  for (const Interval& wait : idle.not_launched().intervals())
    stalls.long_waits_ns += wait.length_ns() >= kLongWaitNs ? wait.length_ns() : 0;
  charge_syncs(tables, idle, Coverage(std::move(gap_ranges)), judged, stalls);
  return stalls;
}

}  // namespace opscope
