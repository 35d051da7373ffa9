#include "analysis/selection.hpp"

#include <algorithm>
#include <set>

#include "analysis/steps/detail.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "model/device_gaps.hpp"
#include "model/outline.hpp"
#include "model/row_fields.hpp"
#include "model/step_label.hpp"
#include "model/threads_by_tid.hpp"

namespace opscope {
namespace {

std::string list_ranks(const std::vector<int32_t>& ranks) {
  std::string text;
  for (size_t at = 0; at < ranks.size(); ++at) {
    if (at >= 8 && at + 1 < ranks.size()) continue;
    text += at == 0 ? "" : at > 8 ? ", ..., " : ", ";
    text += std::to_string(ranks[at]);
  }
  return text;
}

void keep_ranks(Trace& trace, const std::vector<int32_t>& ranks) {
  const std::set<int32_t> wanted(ranks.begin(), ranks.end());
  std::erase_if(trace.ranks, [&](const Tables& tables) { return !wanted.contains(*tables.rank); });
  // The others are not missing.
  for (Tables& tables : trace.ranks) tables.world_size = 0;
}

// Tasks that take turns on a thread, as asyncio's do, open their scopes inside each other's. Such a scope
// outlasts the one around it, or has its name with another number.
bool runs_beside(const Tables& tables, ScopeId inner, ScopeId outer) {
  const ScopeTable& scopes = tables.scopes;
  const std::string_view name = tables.strings[scopes.name[inner]],
                         other = tables.strings[scopes.name[outer]];
  return step_label(name) == step_label(other) &&
         (name != other || scopes.end_ns[inner] > scopes.end_ns[outer]);
}

// The outermost scopes that match, which it marks as steps.
std::vector<StepRow> mark_step_scopes(Tables& tables, std::string_view glob) {
  ScopeTable& scopes = tables.scopes;
  Column<StringId, uint8_t> matches;
  for (const StringId id : tables.strings.ids()) matches.add(matches_glob(glob, tables.strings[id]) ? 1 : 0);
  std::vector<StepRow> steps;
  Column<ScopeId, ScopeId> step_around(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    const ScopeId outer = scopes.parent[id] == ScopeId::none ? ScopeId::none : step_around[scopes.parent[id]];
    step_around[id] = outer;
    if (!matches[scopes.name[id]] || (outer != ScopeId::none && !runs_beside(tables, id, outer))) continue;
    step_around[id] = id;
    scopes.flags[id].is_step = true;
    steps.push_back(as_step(scopes, id));
  }
  return steps;
}

void make_steps_of_scopes(Tables& tables, std::string_view glob) {
  const PackedRows<StepRow> made =
      pick_steps(tables, [&](Tables& piece) { return mark_step_scopes(piece, glob); });
  const Coverage light = light_time(tables);
  const bool keeps_tasks = std::ranges::any_of(all_steps(tables), &StepRow::keeps_tasks) ||
                           std::ranges::any_of(tables.device_gaps, &DeviceGap::keeps_tasks);
  // Formats keep their own steps out of the scopes, so a glob may name those too. A step that only repeats a
  // scope of its name gives way to that.
  std::set<StringId> scope_names;
  for (const StepRow& step : made) scope_names.insert(step.label);
  const auto is_named = [&](StringId name) {
    return name != StringId::empty && matches_glob(glob, tables.strings[name]) && !scope_names.contains(name);
  };
  PackedRows<StepRow> steps;
  for (const StepRow& step : all_steps(tables)) {
    if (is_named(step.label) || is_named(step.name)) steps.push_back(step);
  }
  for (const StepRow& step : made)
    tables.processes[tables.threads[step.thread].process].role = Process::Role::main;
  steps.append(made);
  replace_steps(tables, std::move(steps));
  if (made.empty()) return;

  int64_t index = 0;
  change_steps(tables, [&](StepRow& step) {
    step.label = tables.strings.intern(step_label(tables.strings[step.label]));
    step.index = index++;
  });
  tell_light_from_detailed(tables, light, keeps_tasks);
  mark_steps_in_gaps(tables);
}

// Calls visit(row) for the rows of each table whose events are moments that a selection can leave out.
template <typename Visit>
void for_each_moment(Tables& tables, Visit visit) {
  for_each_small_table(
      [&]<typename Rows>(std::string_view /*name*/, Rows& rows) {
        if constexpr (requires(typename Rows::value_type row) {
                        row.time_ns;
                        row.excluded;
                      })
          std::ranges::for_each(rows, visit);
      },
      tables);
}

void keep_steps(Tables& tables, NumberRange range) {
  const StepFinder finder(tables);
  const auto outside = [&](ThreadId thread, int64_t time_ns) {
    const std::optional<size_t> row = finder.find(thread, time_ns);
    return !row || !range.holds(tables.steps[*row].index);
  };
  ScopeTable& scopes = tables.scopes;
  TaskTable& tasks = tables.tasks;
  change_steps(tables, [&](StepRow& step) { step.excluded = !range.holds(step.index); });
  for (const ScopeId id : scopes.ids())
    scopes.flags[id].excluded = outside(scopes.thread[id], scopes.start_ns[id]);
  const ThreadsByTid threads(tables);
  for_each_moment(tables, [&]<typename Row>(Row& row) {
    if constexpr (std::is_same_v<Row, StackSample>) {
      row.excluded = outside(threads.of(row), row.time_ns);
    } else if constexpr (requires { row.thread; }) {
      row.excluded = outside(row.thread, row.time_ns);
    } else {
      row.excluded = outside(ThreadId::none, row.time_ns);
    }
  });

  // A request arrives before its first step, and may end after its last.
  for (RequestEvent& row : tables.request_events) {
    const auto next = std::ranges::upper_bound(tables.steps, row.time_ns, {}, &StepRow::start_ns);
    const bool looks_ahead = row.type <= RequestEvent::Type::join && !finder.find(row.thread, row.time_ns);
    row.excluded = looks_ahead ? next == tables.steps.end() || next->excluded
                               : next == tables.steps.begin() || next[-1].excluded;
  }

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
  change_steps(tables, [&](StepRow& step) { step.excluded = step.excluded || outside(step.start_ns); });
  for_each_moment(tables, [&](auto& row) { row.excluded = row.excluded || outside(row.time_ns); });
  for (const ScopeId id : tables.scopes.ids()) {
    if (outside(tables.scopes.start_ns[id])) tables.scopes.flags[id].excluded = true;
  }
  for (const TaskId id : tables.tasks.ids()) {
    if (outside(tables.tasks.start_ns[id])) tables.tasks.excluded[id] = 1;
  }
}

void exclude_windows(Tables& outline, const Selection& selection, int64_t origin_ns) {
  std::vector<Interval> wanted;
  if (selection.steps) {
    bool follows = false;
    for (const StepRow& step : all_steps(outline)) {
      const bool is_wanted = selection.steps->holds(step.index);
      if (is_wanted && !follows) wanted.push_back({step.start_ns, step.start_ns});
      if (is_wanted) {
        wanted.back().end_ns = std::max(
            {wanted.back().end_ns, step.end_ns + 1, step.device_times ? step.device_times->end_ns + 1 : 0});
      }
      follows = is_wanted;
    }
  } else {
    const auto time_ns = [&](int64_t since_ns) {
      return origin_ns + std::clamp(since_ns, -kTimeLimitNs, kTimeLimitNs - 1);
    };
    wanted.push_back({time_ns(selection.time_ns->first), time_ns(selection.time_ns->last)});
  }
  const Coverage starts(std::move(wanted));
  int64_t reach_ns = INT64_MIN;
  for (Stretch& stretch : outline.stretches) {
    const bool has_starts = !starts.touching({stretch.window.start_ns, stretch.window.end_ns}).empty();
    stretch.excluded = !has_starts && stretch.window.start_ns >= reach_ns;
    if (has_starts) reach_ns = std::max(reach_ns, stretch.reach_ns);
  }
  // A rank with nothing selected is still a rank.
  if (std::ranges::all_of(outline.stretches, &Stretch::excluded)) outline.stretches.front().excluded = false;
}

void mark_excluded(Tables& tables, const Selection& selection, int64_t origin_ns) {
  if (selection.steps) keep_steps(tables, *selection.steps);
  if (selection.time_ns) keep_times(tables, origin_ns, *selection.time_ns);
}

void select_pieces(Tables& outline, const Selection& selection, int64_t origin_ns) {
  if (selection.steps || selection.time_ns || !selection.step_scope.empty()) index_steps(outline);
  if (selection.steps || selection.time_ns) exclude_windows(outline, selection, origin_ns);
  outline.load = [load = std::move(outline.load), selection, origin_ns](const Tables& whole, Window window) {
    Tables piece = load(whole, window);
    if (!selection.step_scope.empty()) mark_step_scopes(piece, selection.step_scope);
    mark_excluded(piece, selection, origin_ns);
    return piece;
  };
}

std::optional<Interval> typical_stretch(const Tables& rank) {
  std::vector<Stretch> stretches = rank.stretches;
  std::erase_if(stretches, std::mem_fn(&Stretch::excluded));
  if (stretches.size() < 2) return std::nullopt;
  // The last ones are short. After its opening, a light run has only bursts of operators.
  const size_t middle = light_gap_times(rank).empty() ? (stretches.size() - 1) / 3 : 0;
  return stretches[middle].window.clip({rank.start_ns, rank.end_ns});
}

JobLength length_of(const Tables& rank) {
  const std::shared_ptr<const StepCensus> census = census_of(rank);
  double collectives = 0;
  for (const GroupProgress& group : rank.groups)
    collectives += static_cast<double>(std::max<int64_t>(group.entered, 0));
  collectives *=
      static_cast<double>(census->whole) / static_cast<double>(std::max<uint64_t>(census->finished, 1));
  return {1, census->selected, census->whole,
          static_cast<uint64_t>(std::min(collectives, static_cast<double>(rank.quality.events))),
          typical_stretch(rank)};
}

}  // namespace

void Choices::merge(const Choices& other) {
  const auto added = ranks.insert(ranks.end(), other.ranks.begin(), other.ranks.end());
  std::inplace_merge(ranks.begin(), added, ranks.end());
  extent = {std::min(extent.start_ns, other.extent.start_ns), std::max(extent.end_ns, other.extent.end_ns)};
  least_step = std::min(least_step, other.least_step);
  most_step = std::max(most_step, other.most_step);
  has_wanted_step = has_wanted_step || other.has_wanted_step;
  for (const auto count :
       {&JobLength::ranks, &JobLength::steps, &JobLength::whole_steps, &JobLength::collectives})
    length.*count += other.length.*count;
  // The shortest is that of the rank with most events.
  const auto order = [](Interval time) { return std::pair(time.length_ns(), time.start_ns); };
  if (other.length.stretch && (!length.stretch || order(*other.length.stretch) < order(*length.stretch)))
    length.stretch = other.length.stretch;
}

Choices apply_selection(Trace& trace, const Selection& selection, const std::optional<Choices>& of_job) {
  Choices choices;
  for (const Tables& tables : trace.ranks) {
    choices.ranks.push_back(*tables.rank);
    if (tables.quality.events > 0) choices.merge({.extent = {tables.start_ns, tables.end_ns}});
  }
  const int64_t origin_ns = (of_job ? *of_job : choices).extent.start_ns;
  if (!selection.ranks.empty()) keep_ranks(trace, selection.ranks);
  trace.quality.detail = {};
  const auto moment_ns = [&](int64_t since_ns) {
    return std::clamp(origin_ns, -kTimeLimitNs, kTimeLimitNs) +
           std::clamp<int64_t>(since_ns, 0, kTimeLimitNs / 2);
  };
  const NumberRange since = selection.time_ns.value_or(NumberRange());
  const Interval time{moment_ns(since.first), moment_ns(since.last)};
  for (Tables& tables : trace.ranks) {
    if (!selection.step_scope.empty()) make_steps_of_scopes(tables, selection.step_scope);
    mark_excluded(tables, selection, origin_ns);
    if (tables.is_outline()) select_pieces(tables, selection, origin_ns);
    trace.quality.detail.merge(tables.quality.detail = count_detail(tables, time));
    trace.quality.detail_every = std::max(trace.quality.detail_every, tables.quality.detail_every);
    choices.merge({.length = length_of(tables)});
    if (!selection.steps && selection.step_scope.empty()) continue;
    for (const StepRow& step : all_steps(tables)) {
      choices.least_step = std::min(choices.least_step, step.index);
      choices.most_step = std::max(choices.most_step, step.index);
      if (selection.steps && selection.steps->holds(step.index)) choices.has_wanted_step = true;
    }
  }
  trace.length = (of_job ? *of_job : choices).length;
  for (Tables& tables : trace.ranks) tables.ranks_read = trace.length.ranks;
  return choices;
}

void check_selection(const Choices& choices, const Selection& selection) {
  for (const int32_t rank : selection.ranks) {
    if (!std::ranges::binary_search(choices.ranks, rank))
      throw Error("no rank " + std::to_string(rank) + "; give --rank one of " + list_ranks(choices.ranks));
  }
  const bool has_steps = choices.least_step <= choices.most_step;
  if (!has_steps && !selection.step_scope.empty()) {
    throw Error("no scope matches --step-scope '" + selection.step_scope +
                "'; `opscope ops` lists their names");
  }
  if (!has_steps && selection.steps) {
    throw Error("no steps for --steps to choose from; name the scope that is a step with --step-scope");
  }
  if (selection.steps && !choices.has_wanted_step) {
    throw Error("--steps holds no step; the trace's go from " + std::to_string(choices.least_step) + " to " +
                std::to_string(choices.most_step));
  }
  const Interval& extent = choices.extent;
  if (selection.time_ns && extent.start_ns <= extent.end_ns &&
      selection.time_ns->first > extent.length_ns()) {
    throw Error("--time begins after the trace's end, which is at " +
                std::to_string(extent.length_ns() / 1000) + "us");
  }
}

void select(Trace& trace, const Selection& selection) {
  check_selection(apply_selection(trace, selection), selection);
}

}  // namespace opscope
