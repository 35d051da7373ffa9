#include "analysis/selection.hpp"

#include <algorithm>
#include <set>

#include "analysis/step_bounds.hpp"
#include "analysis/step_label.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

std::string list_ranks(const Trace& trace) {
  std::string text;
  for (size_t at = 0; at < trace.ranks.size(); ++at) {
    if (at >= 8 && at + 1 < trace.ranks.size()) continue;
    text += at == 0 ? "" : at > 8 ? ", ..., " : ", ";
    text += std::to_string(*trace.ranks[at].rank);
  }
  return text;
}

void keep_ranks(Trace& trace, const std::vector<int32_t>& ranks) {
  std::set<int32_t> missing(ranks.begin(), ranks.end());
  const std::set<int32_t> wanted = missing;
  for (const Tables& tables : trace.ranks) missing.erase(*tables.rank);
  if (!missing.empty()) {
    throw Error("no rank " + std::to_string(*missing.begin()) + "; give --rank one of " + list_ranks(trace));
  }
  std::erase_if(trace.ranks, [&](const Tables& tables) { return !wanted.contains(*tables.rank); });
  // The others are not missing.
  for (Tables& tables : trace.ranks) tables.world_size = 0;
}

// The outermost scopes that match, which it marks as steps.
std::vector<StepRow> mark_step_scopes(Tables& tables, std::string_view glob) {
  ScopeTable& scopes = tables.scopes;
  Column<StringId, uint8_t> matches;
  for (const StringId id : tables.strings.ids()) matches.add(matches_glob(glob, tables.strings[id]) ? 1 : 0);
  std::vector<StepRow> steps;
  Column<ScopeId, uint8_t> in_step(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    in_step[id] = scopes.parent[id] == ScopeId::none ? 0 : in_step[scopes.parent[id]];
    if (in_step[id] || !matches[scopes.name[id]]) continue;
    in_step[id] = 1;
    scopes.flags[id].is_step = true;
    steps.push_back({.start_ns = scopes.start_ns[id],
                     .end_ns = scopes.end_ns[id],
                     .thread = scopes.thread[id],
                     .label = scopes.name[id],
                     .unfinished = scopes.flags[id].unfinished});
  }
  return steps;
}

void make_steps_of_scopes(Tables& tables, std::string_view glob) {
  const std::vector<StepRow> made =
      pick_steps(tables, [&](Tables& piece) { return mark_step_scopes(piece, glob); });
  // Formats keep their own steps out of the scopes, so a glob may name those too. A step that only repeats a
  // scope of its name gives way to that.
  std::set<StringId> scope_names;
  for (const StepRow& step : made) scope_names.insert(step.label);
  const auto is_named = [&](StringId name) {
    return name != StringId::empty && matches_glob(glob, tables.strings[name]) && !scope_names.contains(name);
  };
  std::erase_if(tables.steps,
                [&](const StepRow& step) { return !is_named(step.label) && !is_named(step.name); });
  for (const StepRow& step : made) {
    tables.processes[tables.threads[step.thread].process].role = Process::Role::main;
    tables.steps.push_back(step);
  }
  if (made.empty()) return;
  std::stable_sort(tables.steps.begin(), tables.steps.end(),
                   [](const StepRow& a, const StepRow& b) { return a.start_ns < b.start_ns; });

  int64_t index = 0;
  for (StepRow& step : tables.steps) {
    step.label = tables.strings.intern(step_label(tables.strings[step.label]));
    step.index = index++;
  }
}

void keep_steps(Tables& tables, NumberRange range) {
  const StepFinder finder(tables);
  const auto outside = [&](ThreadId thread, int64_t time_ns) {
    const std::optional<size_t> row = finder.find(thread, time_ns);
    return !row || !range.holds(tables.steps[*row].index);
  };
  ScopeTable& scopes = tables.scopes;
  TaskTable& tasks = tables.tasks;
  for (StepRow& step : tables.steps) step.excluded = !range.holds(step.index);
  for (const ScopeId id : scopes.ids())
    scopes.flags[id].excluded = outside(scopes.thread[id], scopes.start_ns[id]);
  for (StageRow& row : tables.stages) row.excluded = outside(row.thread, row.time_ns);
  for (TaggedData& row : tables.data) row.excluded = outside(ThreadId::none, row.time_ns);
  for (CounterSample& row : tables.counters) row.excluded = outside(ThreadId::none, row.time_ns);
  for (Allocation& row : tables.allocations) row.excluded = outside(row.thread, row.time_ns);
  for (Instant& row : tables.instants) row.excluded = outside(row.thread, row.time_ns);

  // A task with no launch goes by when it ran, and the device may be far behind the host.
  std::vector<Interval> wanted;
  const std::vector<Interval> bounds = step_bounds(tables);
  for (size_t row = 0; row < bounds.size(); ++row) {
    if (!tables.steps[row].excluded) wanted.push_back(bounds[row]);
  }
  const Coverage in_steps(std::move(wanted));
  for (const TaskId id : tasks.ids()) {
    const ScopeId launch = tasks.launch[id];
    tasks.excluded[id] = launch == ScopeId::none
                             ? in_steps.within_ns({tasks.start_ns[id], tasks.start_ns[id] + 1}) == 0
                             : scopes.flags[launch].excluded;
  }
}

void keep_times(Tables& tables, int64_t origin_ns, NumberRange range) {
  const auto outside = [&](int64_t time_ns) { return !range.holds(time_ns - origin_ns); };
  for (StepRow& step : tables.steps) step.excluded = step.excluded || outside(step.start_ns);
  for (StageRow& row : tables.stages) row.excluded = row.excluded || outside(row.time_ns);
  for (TaggedData& row : tables.data) row.excluded = row.excluded || outside(row.time_ns);
  for (CounterSample& row : tables.counters) row.excluded = row.excluded || outside(row.time_ns);
  for (Allocation& row : tables.allocations) row.excluded = row.excluded || outside(row.time_ns);
  for (Instant& row : tables.instants) row.excluded = row.excluded || outside(row.time_ns);
  for (const ScopeId id : tables.scopes.ids()) {
    if (outside(tables.scopes.start_ns[id])) tables.scopes.flags[id].excluded = true;
  }
  for (const TaskId id : tables.tasks.ids()) {
    if (outside(tables.tasks.start_ns[id])) tables.tasks.excluded[id] = 1;
  }
}

// Leaves the windows that the selected events start in or last into.
void drop_unwanted_windows(Tables& outline, const Selection& selection, int64_t origin_ns) {
  std::vector<Interval> wanted;
  if (selection.steps) {
    for (const StepRow& step : outline.steps) {
      if (selection.steps->holds(step.index))
        wanted.push_back(
            {step.start_ns, std::max(step.end_ns, step.device_times ? step.device_times->end_ns : 0) + 1});
    }
  } else {
    const auto time_ns = [&](int64_t since_ns) {
      return origin_ns + std::clamp(since_ns, -kTimeLimitNs, kTimeLimitNs - 1);
    };
    wanted.push_back({time_ns(selection.time_ns->first), time_ns(selection.time_ns->last)});
  }
  const Coverage starts(std::move(wanted));
  int64_t reach_ns = INT64_MIN;
  const Stretch first = outline.stretches.front();
  std::erase_if(outline.stretches, [&](const Stretch& stretch) {
    if (starts.touching({stretch.window.start_ns, stretch.window.end_ns}).empty())
      return stretch.window.start_ns >= reach_ns;
    reach_ns = std::max(reach_ns, stretch.reach_ns);
    return false;
  });
  // A rank with nothing selected is still a rank.
  if (outline.stretches.empty()) outline.stretches.push_back(first);
}

void mark_excluded(Tables& tables, const Selection& selection, int64_t origin_ns) {
  if (selection.steps) keep_steps(tables, *selection.steps);
  if (selection.time_ns) keep_times(tables, origin_ns, *selection.time_ns);
}

void select_pieces(Tables& outline, const Selection& selection, int64_t origin_ns) {
  index_steps(outline);
  if (selection.steps || selection.time_ns) drop_unwanted_windows(outline, selection, origin_ns);
  outline.load = [load = std::move(outline.load), selection, origin_ns](const Tables& whole, Window window) {
    Tables piece = load(whole, window);
    if (!selection.step_scope.empty()) mark_step_scopes(piece, selection.step_scope);
    mark_excluded(piece, selection, origin_ns);
    return piece;
  };
}

void check_steps_hold_any(const Trace& trace, NumberRange range) {
  NumberRange known{INT64_MAX, INT64_MIN};
  for (const Tables& tables : trace.ranks) {
    for (const StepRow& step : tables.steps) {
      if (range.holds(step.index)) return;
      known = {std::min(known.first, step.index), std::max(known.last, step.index)};
    }
  }
  throw Error("--steps holds no step; the trace's go from " + std::to_string(known.first) + " to " +
              std::to_string(known.last));
}

}  // namespace

void select(Trace& trace, const Selection& selection) {
  int64_t origin_ns = kTimeLimitNs;
  int64_t end_ns = -kTimeLimitNs;
  for (const Tables& tables : trace.ranks) {
    if (tables.quality.events == 0) continue;
    origin_ns = std::min(origin_ns, tables.start_ns);
    end_ns = std::max(end_ns, tables.end_ns);
  }
  if (!selection.ranks.empty()) keep_ranks(trace, selection.ranks);
  size_t steps = 0;
  for (Tables& tables : trace.ranks) {
    if (!selection.step_scope.empty()) make_steps_of_scopes(tables, selection.step_scope);
    mark_excluded(tables, selection, origin_ns);
    if (tables.is_outline()) select_pieces(tables, selection, origin_ns);
    steps += tables.steps.size();
  }
  if (steps == 0 && !selection.step_scope.empty()) {
    throw Error("no scope matches --step-scope '" + selection.step_scope +
                "'; `opscope ops` lists their names");
  }
  if (steps == 0 && selection.steps) {
    throw Error("no steps for --steps to choose from; name the scope that is a step with --step-scope");
  }
  if (selection.steps) check_steps_hold_any(trace, *selection.steps);
  if (selection.time_ns && origin_ns <= end_ns && selection.time_ns->first > end_ns - origin_ns) {
    throw Error("--time begins after the trace's end, which is at " +
                std::to_string((end_ns - origin_ns) / 1000) + "us");
  }
}

}  // namespace opscope
