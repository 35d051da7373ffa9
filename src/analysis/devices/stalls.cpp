#include "analysis/devices/stalls.hpp"

#include "analysis/durations.hpp"
#include "analysis/steps/detail.hpp"

namespace opscope {
namespace {

Coverage judged_time(const Tables& tables, std::span<const Interval> bounds, const StepChoice& choice) {
  std::vector<Interval> ranges;
  for (size_t row = 0; row < bounds.size(); ++row) {
    const StepRow& step = tables.steps[row];
    if (!step.excluded && !step.unfinished && choice.has_tasks(step))
      ranges.push_back(tables.window.clip(bounds[row]));
  }
  const Coverage gaps = unseen_device_time(tables);
  if (choice.has_steps) {
    Coverage in_steps(std::move(ranges));
    in_steps.remove(gaps);
    return in_steps;
  }
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  for (const TaskId id : tables.tasks.ids()) {
    if (!tables.tasks.excluded[id])
      span = {std::min(span.start_ns, tables.tasks.start_ns[id]),
              std::max(span.end_ns, tables.tasks.end_ns[id])};
  }
  Coverage seen({tables.window.clip(span)});
  seen.remove(gaps);
  return seen;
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
void charge_syncs(const Tables& tables, const IdleTime& idle, const Coverage& judged,
                  const Coverage& unblocked, Stalls& stalls) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<ScopeId> calls = idle.syncs();
  std::erase_if(calls, [&](ScopeId id) {
    return !tables.window.touches({scopes.start_ns[id], scopes.end_ns[id]});
  });
  std::ranges::stable_sort(calls, {}, [&](ScopeId id) { return scopes.end_ns[id]; });
  int64_t until_ns = -kTimeLimitNs;
  const auto spend_lead = [&](int64_t next_ns) {
    const Window after{until_ns, next_ns};
    const int64_t idle_ns = idle.sum(unblocked.touching({until_ns, next_ns}), after).unlaunched_ns;
    const int64_t cost_ns = std::min(stalls.lead_ns, idle_ns);
    stalls.lead_ns -= cost_ns;
    if (!stalls.drops_lead) stalls.unmet_ns += idle_ns - cost_ns;
    stalls.charge(stalls.lead_place, cost_ns);
  };
  for (const ScopeId id : calls) {
    const Interval call = tables.window.clip({std::max(scopes.start_ns[id], until_ns), scopes.end_ns[id]});
    spend_lead(call.end_ns);
    until_ns = call.end_ns;
    const int64_t blocked_ns = call.length_ns() - idle.sum({&call, 1}).idle_ns;
    const bool is_judged = judged.within_ns({call.start_ns, call.start_ns + 1}) > 0;
    std::string place(place_of_sync(tables, id));
    Stalls::Sync& own = stalls.syncs[place];
    own.calls += is_judged && tables.window.holds(scopes.start_ns[id]) ? 1 : 0;
    accumulate(own.blocked_ns, judged.within_ns(call));
    // A wait in warm-up is gone from the steps that follow, and lends them only its own.
    stalls.lead_ns = is_judged ? stalls.lead_ns + blocked_ns : blocked_ns;
    stalls.drops_lead = stalls.drops_lead || !is_judged;
    if (stalls.lead_place.empty() || blocked_ns >= stalls.lead_ns / 10) stalls.lead_place = std::move(place);
  }
  spend_lead(kTimeLimitNs);
}

}  // namespace

void Stalls::charge(const std::string& place, int64_t cost_ns) {
  if (cost_ns == 0) return;
  syncs[place].idle_ns += cost_ns;
  sync_ns += cost_ns;
  launch_ns -= cost_ns;
}

void Stalls::merge(const Stalls& other) {
  const int64_t cost_ns = std::min(lead_ns, other.unmet_ns);
  charge(lead_place, cost_ns);
  if (!drops_lead) unmet_ns += other.unmet_ns - cost_ns;
  lead_ns = other.lead_ns + (other.drops_lead ? 0 : lead_ns - cost_ns);
  drops_lead = drops_lead || other.drops_lead;
  if (!other.lead_place.empty()) lead_place = other.lead_place;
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

Stalls analyse_stalls(const Tables& tables, std::span<const Interval> bounds, const StepChoice& choice,
                      IdleTimes& idle_times) {
  if (!tables.has_device()) return {};
  const Coverage judged = judged_time(tables, bounds, choice);
  IdleTime& idle = idle_times.of_all_devices();
  const IdleTime::Split split = idle.split(judged);
  Stalls stalls{.judged_ns = judged.total_ns(),
                .idle_ns = split.idle_ns + judged.within_ns({idle.busy_until_ns(), kTimeLimitNs}),
                .input_ns = split.causes.input_ns,
                .launch_ns = split.causes.not_launched_ns,
                .delayed_ns = split.causes.delayed_ns,
                .unknown_ns = split.causes.unknown_ns,
                .long_waits_ns = split.long_waits_ns,
                .host_scopes = idle.scopes_during(split.unblocked)};
  const TaskTable& tasks = tables.tasks;
  auto next = idle.tasks().begin();
  for (const Interval range : judged.intervals()) {
    for (; next != idle.tasks().end() && tasks.start_ns[*next] < range.end_ns; ++next) {
      if (tasks.start_ns[*next] < range.start_ns) continue;
      ++stalls.tasks;
      accumulate(stalls.task_ns, tasks.duration_ns(*next));
    }
  }
  charge_syncs(tables, idle, judged, split.unblocked, stalls);
  return stalls;
}

}  // namespace opscope
