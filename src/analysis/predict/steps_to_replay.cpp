#include "analysis/predict/steps_to_replay.hpp"

#include <bit>
#include <map>

#include "analysis/durations.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

// A job of more than eight ranks shares out eight times as many events.
constexpr uint64_t kMostExcerptEvents = 500'000, kMostExcerptSteps = 1024, kLeastExcerptSteps = 4;
constexpr uint64_t kCollectiveWeight = 12;  // in events

uint64_t most_events(size_t ranks) { return kMostExcerptEvents / std::max<uint64_t>(ranks / 8, 1); }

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
StepsToReplay choose_excerpt(const Tables& rank, size_t ranks, bool needs_detail) {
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
  const uint64_t events = most_events(ranks);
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

bool shorten(Turn& all, const Tables& tables, size_t ranks) {
  constexpr uint64_t kLeastMarks = 16;
  const auto start_of = [&](ScopeId scope, TaskId task) {
    const bool is_scope = scope != ScopeId::none;
    const int64_t start_ns = is_scope ? tables.scopes.start_ns[scope] : tables.tasks.start_ns[task];
    const bool is_excluded =
        is_scope ? tables.scopes.flags[scope].excluded : tables.tasks.excluded[task] != 0;
    return !is_excluded && Window{all.bounds.start_ns, all.bounds.end_ns}.holds(start_ns)
               ? std::optional(start_ns)
               : std::nullopt;
  };
  // One or two ranks can have more, as there are no steps to show that a part is like the whole.
  const uint64_t most = std::max(most_events(ranks), most_whole_events() / ranks);
  if (tables.scopes.size() + tables.tasks.size() + kCollectiveWeight * tables.collectives.size() <= most)
    return false;
  std::vector<int64_t> events_ns, collectives_ns;
  for (const ScopeId id : tables.scopes.ids()) {
    if (const auto start_ns = start_of(id, TaskId::none)) events_ns.push_back(*start_ns);
  }
  for (const TaskId id : tables.tasks.ids()) {
    if (const auto start_ns = start_of(ScopeId::none, id)) events_ns.push_back(*start_ns);
  }
  for (const Collective& row : tables.collectives) {
    if (const auto start_ns = start_of(row.scope, row.task)) collectives_ns.push_back(*start_ns);
  }
  const uint64_t weight = events_ns.size() + kCollectiveWeight * collectives_ns.size();
  // Ranks have the same collectives, so those that count by them choose the same time.
  std::vector<int64_t>& marks_ns = collectives_ns.size() > kLeastMarks ? collectives_ns : events_ns;
  if (weight <= most || marks_ns.size() <= kLeastMarks) return false;
  const size_t kept = std::bit_floor(std::max(marks_ns.size() * most / weight, kLeastMarks));
  const size_t first = (marks_ns.size() - kept) / 2;
  std::ranges::sort(marks_ns);
  all.bounds = {marks_ns[first], marks_ns[first + kept]};
  all.step.start_ns = all.bounds.start_ns;
  all.step.end_ns = std::clamp(all.step.end_ns, all.bounds.start_ns, all.bounds.end_ns);
  return true;
}

}  // namespace opscope
