#include "analysis/predict/steps_to_replay.hpp"

#include <bit>
#include <map>

#include "analysis/durations.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

// A job of more than eight ranks shares out eight times as many events.
constexpr uint64_t kMostExcerptEvents = 500'000, kMostExcerptSteps = 1024, kLeastExcerptSteps = 4;

uint64_t most_excerpt_events(const Tables& rank) {
  return kMostExcerptEvents / std::max<uint64_t>(rank.ranks_read / 8, 1);
}

// What a replay takes for each, in scopes, and may take for all of a job.
constexpr uint64_t kTaskWeight = 6, kCollectiveWeight = 15, kMostWeight = 4'000'000;

// The starts of the selected events in some time.
struct Starts {
  std::vector<int64_t> events_ns, collectives_ns;
  uint64_t weight = 0;

  Starts(const Tables& tables, Window time) {
    const auto add = [&](std::vector<int64_t>& starts_ns, ScopeId scope, TaskId task, uint64_t own_weight) {
      const bool is_scope = scope != ScopeId::none;
      const int64_t start_ns = is_scope ? tables.scopes.start_ns[scope] : tables.tasks.start_ns[task];
      if (!time.holds(start_ns) ||
          (is_scope ? tables.scopes.flags[scope].excluded : tables.tasks.excluded[task] != 0))
        return;
      starts_ns.push_back(start_ns);
      weight += own_weight;
    };
    for (const ScopeId id : tables.scopes.ids()) add(events_ns, id, TaskId::none, 1);
    for (const TaskId id : tables.tasks.ids()) add(events_ns, ScopeId::none, id, kTaskWeight);
    for (const Collective& row : tables.collectives)
      add(collectives_ns, row.scope, row.task, kCollectiveWeight);
  }
};

bool fits_whole(const Tables& tables, size_t ranks) {
  return tables.scopes.size() + kTaskWeight * tables.tasks.size() +
             kCollectiveWeight * tables.collectives.size() <=
         kMostWeight / ranks;
}

// Light steps are as the program is without us. Detailed ones that lie among them stand for them better than
// the opening does.
StepsToReplay choose_kind(const Tables& rank, bool needs_detail) {
  StepsToReplay chosen{choose_steps(rank)};
  const StepChoice& choice = chosen.choice;
  if (!choice.is_sampled) return chosen;
  chosen.kind = Excerpt::Kind::light;
  if (choice.goes_by_light && !needs_detail && (choice.keeps_tasks || !rank.has_device())) return chosen;
  const RowView<StepRow> steps = all_steps(rank);
  const auto is_of_kind = [&](const StepRow& step) { return chosen.is_of_kind(step); };
  const auto first = std::ranges::find_if(steps, is_of_kind);
  chosen.kind = Excerpt::Kind::detailed;
  chosen.light_since_ns = !choice.has_opening    ? INT64_MIN
                          : first != steps.end() ? (*first).start_ns
                                                 : INT64_MAX;
  const auto later = static_cast<uint64_t>(std::ranges::count_if(steps, is_of_kind));
  if (choice.has_opening && (!choice.goes_by_light || later < kLeastExcerptSteps))
    chosen.kind = Excerpt::Kind::opening;
  return chosen;
}

}  // namespace

// Their number is a power of two, so that ranks which choose apart choose the same.
StepsToReplay choose_excerpt(const Tables& rank, bool needs_detail) {
  StepsToReplay chosen = choose_kind(rank, needs_detail);
  struct OfLabel {
    int64_t time_ns = 0;
    size_t count = 0, first = 0, last = 0;
  };
  const RowView<StepRow> steps = all_steps(rank);
  std::map<StringId, OfLabel> by_label;
  uint64_t detailed = 0;
  for (size_t row = 0; row < steps.size(); ++row) {
    const StepRow& step = steps[row];
    detailed += step.detailed ? 1 : 0;
    if (!chosen.is_of_kind(step)) continue;
    OfLabel& of = by_label.try_emplace(step.label, OfLabel{.first = row}).first->second;
    accumulate(of.time_ns, step.end_ns - step.start_ns);
    ++of.count;
    of.last = row;
  }
  if (by_label.empty()) return chosen;
  const auto [label, rows] =
      *std::ranges::max_element(by_label, {}, [](const auto& entry) { return entry.second.time_ns; });
  chosen.label = label;
  chosen.all_steps = rows.count;
  const uint64_t events = most_excerpt_events(rank);
  // Most of the events may lie in the opening.
  const uint64_t dense_steps = chosen.kind == Excerpt::Kind::opening ? detailed : steps.size();
  const uint64_t step_events = (rank.quality.events + kCollectiveWeight * rank.collectives.size()) /
                                   std::max<uint64_t>(dense_steps, 1) +
                               1;
  const uint64_t sampling =
      chosen.kind == Excerpt::Kind::detailed ? (rows.last - rows.first) / rows.count + 1 : 1;
  const bool is_long = chosen.kind != Excerpt::Kind::detailed && rank.stretches.size() > 1;
  chosen.are_too_large = is_long && step_events > kMostExcerptEvents + kMostExcerptEvents / 2;
  const uint64_t least_steps = is_long && step_events > kMostExcerptEvents / 2 ? 1 : kLeastExcerptSteps;
  const size_t most = std::bit_floor(std::clamp(events / step_events,
                                                least_steps * std::min<uint64_t>(sampling, kMostExcerptSteps),
                                                kMostExcerptSteps * sampling));
  size_t first = rows.first, last = rows.last;
  if (last - first >= most) {
    size_t middle = first;
    for (size_t seen = 0; !chosen.counts(steps[middle]) || seen++ < rows.count / 2;) ++middle;
    first = std::max(first, middle - std::min(middle, most / 2));
    while (!chosen.counts(steps[first])) ++first;
    last = std::min(last, std::max(first + most - 1, middle));
    while (!chosen.counts(steps[last])) --last;
  }
  chosen.starts.start_ns = steps[first].start_ns;
  chosen.starts.end_ns = steps[last].start_ns + 1;
  chosen.end_ns = steps[last].end_ns + 1;
  return chosen;
}

std::optional<int64_t> queued_until(const Tables& tables, const Tables& rank, const StepsToReplay& chosen) {
  if (!rank.is_outline()) return std::nullopt;
  const TaskTable& tasks = tables.tasks;
  struct Order {
    int64_t last_own_ns = INT64_MIN, first_other_ns = INT64_MAX;
  };
  std::map<std::pair<int32_t, int64_t>, Order> streams;
  for (const TaskId id : tasks.ids()) {
    if (tasks.start_ns[id] < chosen.end_ns) continue;
    Order& order = streams[{tasks.device[id], tasks.stream[id]}];
    if (const ScopeId launch = tasks.launch[id];
        launch != ScopeId::none &&
        Window{chosen.starts.start_ns, chosen.end_ns}.holds(tables.scopes.start_ns[launch])) {
      order.last_own_ns = std::max(order.last_own_ns, tasks.start_ns[id]);
    } else {
      order.first_other_ns = std::min(order.first_other_ns, tasks.start_ns[id]);
    }
  }
  std::optional<int64_t> until_ns;
  for (const auto& [stream, order] : streams) {
    if (order.first_other_ns < order.last_own_ns) until_ns = std::max(until_ns, {order.last_own_ns + 1});
  }
  return until_ns;
}

bool fits_beside_steps(const Tables& rank, Interval more) {
  const uint64_t of_stretch =
      std::min(piece_events(), rank.quality.events / std::max<uint64_t>(rank.stretches.size(), 1));
  double events = 0;
  for (const Stretch& stretch : rank.stretches) {
    const int64_t whole_ns = stretch.window.clip({rank.start_ns, rank.end_ns}).length_ns();
    events += static_cast<double>(of_stretch) * static_cast<double>(stretch.window.clip(more).length_ns()) /
              static_cast<double>(std::max<int64_t>(whole_ns, 1));
  }
  return events <= static_cast<double>(2 * most_excerpt_events(rank));
}

bool keep_what_fits(std::vector<Turn>& turns, const std::function<bool(const Turn&)>& counts,
                    const Tables& tables, size_t ranks) {
  if (fits_whole(tables, ranks)) return true;
  std::vector<ptrdiff_t> places;
  for (ptrdiff_t at = 0; at < std::ssize(turns); ++at) {
    if (counts(turns.begin()[at])) places.push_back(at);
  }
  const uint64_t most = kMostWeight / ranks;
  const uint64_t weight = Starts(tables, {turns.front().step.start_ns, turns.back().bounds.end_ns}).weight;
  if (weight <= most || places.empty()) return true;
  if (weight / places.size() > 2 * most) return false;
  const size_t kept = std::bit_floor(std::max<size_t>(places.size() * most / weight, 1));
  const size_t first = (places.size() - kept) / 2;
  turns = std::vector(turns.begin() + places[first], turns.begin() + places[first + kept - 1] + 1);
  return true;
}

bool shorten(Turn& all, const Tables& tables, size_t ranks) {
  constexpr uint64_t kLeastMarks = 16;
  if (fits_whole(tables, ranks)) return false;
  const uint64_t most = kMostWeight / ranks;
  Starts starts(tables, {all.bounds.start_ns, all.bounds.end_ns});
  // Ranks have the same collectives, so those that count by them choose the same time.
  std::vector<int64_t>& marks_ns =
      starts.collectives_ns.size() > kLeastMarks ? starts.collectives_ns : starts.events_ns;
  if (starts.weight <= most || marks_ns.size() <= kLeastMarks) return false;
  const size_t kept = std::bit_floor(std::max(marks_ns.size() * most / starts.weight, kLeastMarks));
  const size_t first = (marks_ns.size() - kept) / 2;
  std::ranges::sort(marks_ns);
  all.bounds = {marks_ns[first], marks_ns[first + kept]};
  all.step.start_ns = all.bounds.start_ns;
  all.step.end_ns = std::clamp(all.step.end_ns, all.bounds.start_ns, all.bounds.end_ns);
  return true;
}

}  // namespace opscope
