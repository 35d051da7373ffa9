#include "analysis/predict/steps_to_replay.hpp"

#include <bit>
#include <map>

#include "analysis/durations.hpp"

namespace opscope {
namespace {

// A job of more than eight ranks shares out eight times as many events.
constexpr uint64_t kMostExcerptEvents = 500'000, kMostExcerptSteps = 1024, kLeastExcerptSteps = 4;

// Light steps are as the program is without us. Detailed ones that lie among them stand for them better than
// the opening does.
StepsToReplay choose_kind(const Tables& rank, bool needs_detail) {
  StepsToReplay chosen{choose_steps(rank)};
  const StepChoice& choice = chosen.choice;
  if (!choice.is_sampled) return chosen;
  chosen.kind = Excerpt::Kind::light;
  if (choice.goes_by_light && !needs_detail && (choice.keeps_tasks || !rank.has_device())) return chosen;
  const auto first =
      std::ranges::find_if(rank.steps, [&](const StepRow& step) { return chosen.is_of_kind(step); });
  chosen.kind = Excerpt::Kind::detailed;
  chosen.light_since_ns = !choice.has_opening         ? INT64_MIN
                          : first != rank.steps.end() ? first->start_ns
                                                      : INT64_MAX;
  const auto later = static_cast<uint64_t>(
      std::ranges::count_if(rank.steps, [&](const StepRow& step) { return chosen.is_of_kind(step); }));
  if (choice.has_opening && (!choice.goes_by_light || later < kLeastExcerptSteps))
    chosen.kind = Excerpt::Kind::opening;
  return chosen;
}

}  // namespace

// Their number is a power of two, so that ranks which choose apart choose the same.
StepsToReplay choose_excerpt(const Tables& rank, size_t ranks, bool needs_detail) {
  StepsToReplay chosen = choose_kind(rank, needs_detail);
  std::map<StringId, int64_t> by_label;
  for (const StepRow& step : rank.steps) {
    if (chosen.is_of_kind(step)) accumulate(by_label[step.label], step.end_ns - step.start_ns);
  }
  if (by_label.empty()) return chosen;
  chosen.label =
      std::ranges::max_element(by_label, {}, [](const auto& entry) { return entry.second; })->first;
  chosen.all_steps = 1;
  std::vector<size_t> rows;
  for (size_t row = 0; row < rank.steps.size(); ++row) {
    if (chosen.counts(rank.steps[row])) rows.push_back(row);
  }
  chosen.all_steps = rows.size();
  const uint64_t events = kMostExcerptEvents / std::max<uint64_t>(ranks / 8, 1);
  // Most of the events may lie in the opening.
  const uint64_t dense_steps = chosen.kind == Excerpt::Kind::opening
                                   ? std::ranges::count(rank.steps, true, &StepRow::detailed)
                                   : rank.steps.size();
  const uint64_t step_events = rank.quality.events / std::max<uint64_t>(dense_steps, 1) + 1;
  const uint64_t sampling =
      chosen.kind == Excerpt::Kind::detailed ? (rows.back() - rows.front()) / rows.size() + 1 : 1;
  const size_t most = std::bit_floor(
      std::clamp(events / step_events, kLeastExcerptSteps * std::min<uint64_t>(sampling, kMostExcerptSteps),
                 kMostExcerptSteps * sampling));
  size_t first = rows.front(), last = rows.back();
  if (last - first >= most) {
    const size_t middle = rows[rows.size() / 2];
    first = *std::ranges::lower_bound(rows, middle - std::min(middle, most / 2));
    last = std::ranges::lower_bound(rows, std::max(first + most, middle + 1))[-1];
  }
  chosen.starts = {rank.steps[first].start_ns, rank.steps[last].start_ns + 1};
  chosen.end_ns = rank.steps[last].end_ns + 1;
  return chosen;
}

}  // namespace opscope
