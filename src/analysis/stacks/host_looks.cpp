#include "analysis/stacks/host_looks.hpp"

#include <deque>

#include "analysis/findings/slow_steps.hpp"
#include "analysis/median.hpp"
#include "analysis/stacks/step_drift.hpp"
#include "analysis/stacks/usage_findings.hpp"

namespace opscope {
namespace {

double cores_used_on_host(std::span<const JudgedRank> ranks, size_t place) {
  double cores = 0;
  for (const JudgedRank& rank : ranks) {
    if (rank.facts.collectives.host == ranks[place].facts.collectives.host) cores += rank.cores;
  }
  return cores;
}

std::vector<Finding> faults_on_host(std::span<const JudgedRank> ranks, size_t place,
                                    const SampledTurns& turns, const SteadySteps& steps) {
  if (turns.turns().empty()) return {};
  // Tracing every call slows Python so much that its share of the time tells nothing.
  const bool is_sampled = turns.symptoms().is_sampled;
  std::vector<Finding> found = is_sampled ? find_host_faults(turns, steps) : std::vector<Finding>();
  if (std::optional<Finding> drift = find_step_drift(turns)) found.insert(found.begin(), std::move(*drift));
  std::optional<Finding> starved = is_sampled ? find_fight_for_gil(turns, steps) : std::nullopt;
  const auto cores_used = [&] { return cores_used_on_host(ranks, place); };
  if (!starved) starved = find_lack_of_cores(turns, cores_used, ranks[place].facts.steps.has_device);
  if (starved) found.push_back(std::move(*starved));
  return found;
}

// It takes the place of one that has the same cost, spread over more time.
void add_closer_look(Finding more, std::vector<Finding>& found) {
  const auto known = std::ranges::find(found, more.id(), &Finding::id);
  if (known == found.end()) {
    found.push_back(std::move(more));
  } else if (have_one_source(&*known, &more) && more.cost_ns >= known->cost_ns - known->cost_ns / 10) {
    *known = std::move(more);
  }
}

// Long pauses between steps thin out the steps' own faults, so those are looked for again without them.
void look_past_pauses(std::span<const JudgedRank> ranks, size_t place, const Finding* slow,
                      std::vector<Finding>& found) {
  const JudgedRank& rank = ranks[place];
  const int64_t long_pause_ns = least_long_pause_ns(rank.turns);
  std::deque<StepSplit> shortened;
  std::vector<const StepSplit*> kept(rank.turns.begin(), rank.turns.end());
  for (const StepSplit*& turn : kept) {
    if (turn->pause_ns < long_pause_ns) continue;
    StepSplit& step = shortened.emplace_back(*turn);
    step.start_ns += step.pause_ns;
    step.duration_ns -= step.pause_ns;
    step.parts_ns[index_of(Part::other)] -= std::exchange(step.pause_ns, 0);
    turn = &step;
  }
  if (shortened.empty()) return;
  const SampledTurns turns(kept, rank.symptoms.stacks);
  for (Finding& more : faults_on_host(ranks, place, turns, steady_steps_of(rank, turns, slow)))
    add_closer_look(std::move(more), found);
}

struct LastingRise {
  size_t first;  // of the slower turns
  int64_t rise_ns;
};

// Where the steps became slower by half, and stayed so to the end at the cost of a tenth of the time.
std::optional<LastingRise> lasting_rise(std::span<const StepSplit* const> turns) {
  constexpr size_t kLeastSteps = 16;
  if (turns.size() < 2 * kLeastSteps) return std::nullopt;
  std::vector<int64_t> times_ns;
  times_ns.reserve(turns.size());
  for (const StepSplit* turn : turns) times_ns.push_back(turn->duration_ns);
  const auto median_of = [&](size_t first, size_t end) {
    return median({times_ns.data() + first, times_ns.data() + end});
  };
  // The change is where the steps that follow are most above the mean, and a stall must not draw it.
  const int64_t cap_ns = quantile(times_ns, 0.99);
  const auto capped_ns = [&](size_t at) { return static_cast<double>(std::min(times_ns[at], cap_ns)); };
  double whole_ns = 0, above_ns = 0;
  for (size_t at = 0; at < turns.size(); ++at) whole_ns += capped_ns(at);
  std::pair<double, size_t> most{0, 0};
  for (size_t at = turns.size(); at-- > 0;) {
    above_ns += capped_ns(at) - whole_ns / static_cast<double>(turns.size());
    most = std::max(most, {above_ns, at});
  }
  const size_t first = most.second, later = turns.size() - first;
  if (first < kLeastSteps || later < kLeastSteps) return std::nullopt;
  const int64_t before_ns = median_of(0, first);
  const int64_t rise_ns =
      std::min(median_of(first, turns.size()), median_of(turns.size() - later / 4, turns.size())) - before_ns;
  if (rise_ns < before_ns / 2 || static_cast<double>(rise_ns) * static_cast<double>(later) < whole_ns / 10)
    return std::nullopt;
  return LastingRise{first, rise_ns};
}

// A function that begins to cost late in the run is small beside the whole of it.
void look_since_rise(const JudgedRank& rank, const Finding* slow, std::vector<Finding>& found) {
  if (!rank.symptoms.stacks.is_sampled || std::ranges::count(found, "step-drift", &Finding::id) > 0) return;
  std::map<std::string_view, std::vector<const StepSplit*>> by_label;
  for (const StepSplit* turn : rank.turns) by_label[turn->label].push_back(turn);
  if (by_label.empty()) return;
  const std::span<const StepSplit* const> alike =
      std::ranges::max_element(by_label, {}, [](const auto& entry) { return entry.second.size(); })->second;
  const std::optional<LastingRise> rise = lasting_rise(alike);
  if (!rise) return;
  const SampledTurns turns(alike.subspan(rise->first), rank.symptoms.stacks);
  const StepSplit& first = *turns.turns().front();
  const bool has_own_number = std::ranges::is_sorted(rank.turns, {}, &StepSplit::index);
  for (Finding& more : find_host_faults(turns, steady_steps_of(rank, turns, slow))) {
    if (more.cost_ns / static_cast<int64_t>(more.steps) < rise->rise_ns / 2) continue;
    more.since = {first.start_ns, has_own_number ? std::optional(first.index) : std::nullopt};
    add_closer_look(std::move(more), found);
  }
}

}  // namespace

SteadySteps steady_steps_of(const JudgedRank& rank, const SampledTurns& turns, const Finding* slow) {
  SteadySteps steps{.is_light = rank.symptoms.choice.is_sampled};
  if (slow == nullptr) return steps;
  const std::vector<int64_t>& starts_ns = std::get<SlowStep>(slow->evidence).host_starts_ns;
  for (const StepSplit* turn : turns.turns()) {
    if (std::ranges::binary_search(starts_ns, turn->host_start_ns)) steps.slow.insert(turn);
  }
  return steps;
}

std::vector<Finding> find_faults_on_host(std::span<const JudgedRank> ranks, size_t place,
                                         const SampledTurns& turns, const SteadySteps& steps,
                                         const Finding* slow) {
  std::vector<Finding> found = faults_on_host(ranks, place, turns, steps);
  look_past_pauses(ranks, place, slow, found);
  look_since_rise(ranks[place], slow, found);
  return found;
}

}  // namespace opscope
