#include "analysis/findings/slow_steps.hpp"

#include <set>

#include "analysis/median.hpp"
#include "model/step_label.hpp"

namespace opscope {
namespace {

constexpr size_t kLeastToTellSlow = 4;
constexpr int64_t kLeastMildNs = 2'000'000;
constexpr int64_t kStallNs = 1'000'000'000;

struct Outlier {
  const StepSplit *step, *typical;
  int64_t excess_ns;
};

constexpr size_t kLeastInSeries = 8;

// A mild one may be the machine's doing, unless it keeps to a period.
enum class Slowness : bool { plain, mild };

// Compiling has a finding of its own, and so may input.
std::vector<Outlier> outliers_of(std::span<const StepSplit* const> steps, bool without_input,
                                 Slowness slowness = Slowness::plain) {
  const auto time_ns = [&](const StepSplit* step) {
    return step->duration_ns - step->compile_ns - (without_input ? step->parts_ns[index_of(Part::data)] : 0);
  };
  std::map<std::pair<std::string_view, bool>, std::vector<const StepSplit*>> by_label;
  for (const StepSplit* step : steps) by_label[{step->label, step->detailed}].push_back(step);
  std::vector<Outlier> outliers;
  for (auto& [label, of_label] : by_label) {
    if (of_label.size() < kLeastToTellSlow || reads_prompts(label.first)) continue;
    std::ranges::stable_sort(of_label, {}, time_ns);
    const size_t last = of_label.size() - 1;
    const StepSplit* const typical = of_label[last / 2];
    // Of the faster half, so that frequent slow steps do not hide each other.
    const int64_t spread_ns = time_ns(typical) - time_ns(of_label[last / 4]);
    const int64_t least_ns =
        slowness == Slowness::mild
            ? std::max({time_ns(typical) / 2, kLeastMildNs, 4 * std::min(spread_ns, INT64_MAX / 8)})
            : std::max(least_slow_excess_ns(time_ns(typical)), 8 * std::min(spread_ns, INT64_MAX / 8));
    for (const StepSplit* step : of_label) {
      const int64_t excess_ns = time_ns(step) - time_ns(typical);
      if (excess_ns >= least_ns) outliers.push_back({step, typical, excess_ns});
    }
  }
  return outliers;
}

// The distance at which most of the slowest steps follow each other. A few that are slow by chance do not
// hide it.
std::optional<int64_t> period_of(std::vector<Outlier> outliers, int64_t most_ns) {
  std::erase_if(outliers, [&](const Outlier& outlier) { return outlier.excess_ns < most_ns / 4; });
  std::set<int64_t> indexes;
  for (const Outlier& outlier : outliers) indexes.insert(outlier.step->index);
  std::map<int64_t, size_t> distances;
  for (auto at = indexes.begin(); at != indexes.end() && std::next(at) != indexes.end(); ++at) {
    if (int64_t distance = 0; !__builtin_sub_overflow(*std::next(at), *at, &distance)) ++distances[distance];
  }
  const auto most = std::ranges::max_element(distances, {}, [](const auto& entry) { return entry.second; });
  if (most == distances.end() || most->first < 2 || most->second < 2 ||
      5 * most->second < 3 * (indexes.size() - 1))
    return std::nullopt;
  return most->first;
}

// The plainly slow steps; or with them the mild ones, where those keep to a period and are much of the loss.
std::vector<Outlier> slow_steps_of(std::span<const StepSplit* const> steps, bool without_input,
                                   int64_t whole_ns) {
  constexpr int64_t kMildOneIn = 7;
  const auto cost_ns = [](const std::vector<Outlier>& outliers) {
    int64_t sum_ns = 0;
    for (const Outlier& outlier : outliers) accumulate(sum_ns, outlier.excess_ns);
    return sum_ns;
  };
  std::vector<Outlier> plain = outliers_of(steps, without_input);
  std::vector<Outlier> mild = outliers_of(steps, without_input, Slowness::mild);
  const std::optional<int64_t> period = period_of(mild, 0);
  if (!period) return plain;
  std::set<int64_t> indexes, plain_indexes;
  for (const Outlier& outlier : mild) indexes.insert(outlier.step->index);
  for (const Outlier& outlier : plain) plain_indexes.insert(outlier.step->index);
  std::erase_if(mild, [&](const Outlier& outlier) {
    const auto has = [&](int64_t offset) {
      int64_t other = 0;
      return !__builtin_add_overflow(outlier.step->index, offset, &other) && indexes.contains(other);
    };
    return !has(*period) && !has(-*period) && !plain_indexes.contains(outlier.step->index);
  });
  // More operators in every so many steps are the job's design, as an update after accumulation is.
  const auto computes_more = [](const Outlier& outlier) {
    const size_t part = index_of(Part::compute);
    return outlier.step->parts_ns[part] - outlier.typical->parts_ns[part] > outlier.excess_ns / 2;
  };
  if (std::ranges::count_if(mild, computes_more) > std::ssize(mild) / 2) return plain;
  const bool matters = cost_ns(mild) >= whole_ns / kMildOneIn || cost_ns(plain) >= whole_ns / 20;
  return mild.size() >= kLeastInSeries && matters ? mild : plain;
}

}  // namespace

SlowExcess excess_of_slow_steps(std::span<const StepSplit* const> steps) {
  SlowExcess excess;
  for (const Outlier& outlier : outliers_of(steps, true)) {
    const auto more_ns = [&](Part part) {
      return outlier.step->parts_ns[index_of(part)] - outlier.typical->parts_ns[index_of(part)];
    };
    const int64_t busy_ns = more_ns(Part::compute) + more_ns(Part::communication) + more_ns(Part::memory);
    accumulate(excess.all_ns, outlier.excess_ns);
    accumulate(excess.communication_ns, std::max<int64_t>(more_ns(Part::communication), 0));
    accumulate(excess.runtime_ns, std::max<int64_t>(more_ns(Part::runtime), 0));
    accumulate(excess.other_ns, std::max<int64_t>(more_ns(Part::other), 0));
    accumulate(excess.memory_ns, std::max<int64_t>(more_ns(Part::memory), 0));
    accumulate(excess.idle_ns, outlier.excess_ns - std::clamp<int64_t>(busy_ns, 0, outlier.excess_ns));
  }
  return excess;
}

int64_t least_long_pause_ns(std::span<const StepSplit* const> turns) {
  std::vector<int64_t> steps_ns;
  steps_ns.reserve(turns.size());
  for (const StepSplit* turn : turns) steps_ns.push_back(turn->duration_ns - turn->pause_ns);
  return least_slow_excess_ns(median(std::move(steps_ns)));
}

std::optional<Finding> find_slow_steps(std::span<const StepSplit> steps, const StepChoice& choice,
                                       bool is_input_bound) {
  std::vector<const StepSplit*> usual;
  std::map<std::string_view, const StepSplit*> firsts;
  Finding finding;
  for (const StepSplit& step : steps) {
    firsts.try_emplace(step.label, &step);
    if (!choice.is_usual(step)) continue;
    usual.push_back(&step);
    accumulate(finding.whole_ns, step.duration_ns);
  }
  finding.steps = usual.size();
  measure_against_run(finding, choice);
  SlowStep slow;
  int64_t most_ns = 0;
  const std::vector<Outlier> outliers = slow_steps_of(usual, is_input_bound, finding.whole_ns);
  for (const auto& [step, typical, excess_ns] : outliers) {
    // Other profilers mark no warm-up, and start up in their first step.
    if (step == firsts[step->label] && choice.has_first_of(step->label)) continue;
    ++slow.count;
    slow.host_starts_ns.push_back(step->host_start_ns);
    accumulate(finding.cost_ns, excess_ns);
    if (excess_ns <= most_ns) continue;
    most_ns = excess_ns;
    slow.slowest = *step;
    slow.typical = *typical;
  }
  const bool is_stall = most_ns >= kStallNs && most_ns / 4 >= slow.typical.duration_ns;
  if (slow.count == 0 || (finding.cost_ns < finding.whole_ns / 20 && !is_stall)) return std::nullopt;
  std::ranges::sort(slow.host_starts_ns);
  finding.every_steps = period_of(outliers, most_ns);
  if (!finding.every_steps && outliers.size() >= kLeastInSeries) finding.every_steps = period_of(outliers, 0);
  finding.evidence = std::move(slow);
  return finding;
}

int64_t own_excess_ns(const SlowStep& step) {
  const auto own_ns = [](const StepSplit& of) {
    return of.duration_ns - of.parts_ns[index_of(Part::communication)];
  };
  return own_ns(step.slowest) - own_ns(step.typical);
}

void explain(SlowStep& step, const StepProfile& profile) {
  constexpr size_t kMostDifferences = 3;
  const auto more_ns = [](const SlowStep::Difference& row) { return row.slow.time_ns - row.typical.time_ns; };
  for (auto [key, sets] : profile.rows) {
    const SlowStep::Difference row{key, sets[0], sets[1]};
    // The finding's source says that, from all the slow steps.
    if (std::get<Category>(key) == Category::function) continue;
    if (more_ns(row) >= (step.slowest.duration_ns - step.typical.duration_ns) / 10)
      step.differences.push_back(row);
  }
  std::ranges::stable_sort(step.differences, std::greater(), more_ns);
  step.differences.resize(std::min(step.differences.size(), kMostDifferences));
}

}  // namespace opscope
