#include "analysis/stacks/step_drift.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

constexpr size_t kQuarters = 4, kLeastDriftSteps = 16;
constexpr int64_t kLeastDriftNs = 2'000'000;

using Quarter = std::span<const StepSplit* const>;
using Medians = std::array<int64_t, kQuarters>;

Quarter quarter_of(const std::vector<const StepSplit*>& steps, size_t which) {
  const size_t first = which * steps.size() / kQuarters;
  return Quarter(steps).subspan(first, (which + 1) * steps.size() / kQuarters - first);
}

int64_t quantile_of(Quarter steps, double share) {
  std::vector<int64_t> durations_ns;
  for (const StepSplit* step : steps) durations_ns.push_back(step->duration_ns - step->compile_ns);
  return quantile(std::move(durations_ns), share);
}

int64_t communication_of(Quarter steps) {
  std::vector<int64_t> times_ns;
  for (const StepSplit* step : steps) times_ns.push_back(step->parts_ns[index_of(Part::communication)]);
  return median(std::move(times_ns));
}

// The time in which its thread could have run, and had no core.
int64_t time_starved_ns(const StackMoment& moment) {
  return (is_waiting(moment.state) ? 0 : moment.duration_ns) - moment.cpu_ns;
}

// What the quarters' medians would have been, had the step's thread always had a core.
Medians without_load(Medians medians_ns, const SampledTurns& turns,
                     const std::vector<const StepSplit*>& steps) {
  std::array<double, kQuarters> seen_ns{}, starved_ns{};
  turns.for_each([&](const SampledTurns::Seen& seen) {
    if (seen.moment.role != ThreadRole::steps || seen.turn.label != steps.front()->label) return;
    size_t at = kQuarters - 1;
    while (at > 0 && seen.turn.start_ns < quarter_of(steps, at).front()->start_ns) --at;
    seen_ns[at] += static_cast<double>(seen.moment.duration_ns);
    starved_ns[at] += static_cast<double>(time_starved_ns(seen.moment));
  });
  for (size_t at = 0; at < kQuarters; ++at) {
    const double share = seen_ns[at] > 0 ? std::clamp(starved_ns[at] / seen_ns[at], 0.0, 1.0) : 0;
    medians_ns[at] -= static_cast<int64_t>(share * static_cast<double>(medians_ns[at]));
  }
  return medians_ns;
}

// Each quarter must be slower than the one before: a single rise is a change of work or of load, and no
// drift.
bool rises_throughout(const Medians& medians_ns) {
  const int64_t rise_ns = medians_ns.back() - medians_ns.front();
  for (size_t at = 1; at < kQuarters; ++at) {
    if (medians_ns[at] - medians_ns[at - 1] < rise_ns / 12) return false;
  }
  return rise_ns >= std::max(medians_ns.front() / 2, kLeastDriftNs);
}

std::optional<Finding> drift_of(const SampledTurns& turns, const std::vector<const StepSplit*>& steps) {
  if (steps.size() < kLeastDriftSteps) return std::nullopt;
  Medians medians_ns{};
  for (size_t at = 0; at < kQuarters; ++at) medians_ns[at] = quantile_of(quarter_of(steps, at), 0.5);
  const int64_t rise_ns = medians_ns.back() - medians_ns.front();
  if (rise_ns < std::max(medians_ns.front() / 2, kLeastDriftNs) ||
      quantile_of(quarter_of(steps, kQuarters - 1), 0.2) <= quantile_of(quarter_of(steps, 0), 0.8))
    return std::nullopt;
  if (!rises_throughout(medians_ns) && !rises_throughout(without_load(medians_ns, turns, steps)))
    return std::nullopt;
  // It waits ever longer for another rank, which has the fault.
  if (communication_of(quarter_of(steps, kQuarters - 1)) - communication_of(quarter_of(steps, 0)) >
      rise_ns / 2)
    return std::nullopt;
  Finding finding{
      StepDrift{medians_ns.front(), medians_ns.back(), steps.front()->index, steps.back()->index}};
  for (size_t at = 1; at < kQuarters; ++at) {
    const auto excess_ns = __int128_t{std::max<int64_t>(medians_ns[at] - medians_ns.front(), 0)} *
                           std::ssize(quarter_of(steps, at));
    accumulate(finding.cost_ns, static_cast<int64_t>(std::min<__int128_t>(excess_ns, kTimeLimitNs)));
  }
  finding.steps = steps.size();
  for (const StepSplit* step : steps) accumulate(finding.whole_ns, step->duration_ns);
  finding.cost_ns = std::min(finding.cost_ns, finding.whole_ns);
  return finding;
}

// False if the later steps do no more than the earlier, and only get less of a core.
bool explain_drift(const SampledTurns& turns, const std::vector<const StepSplit*>& steps, Finding& finding) {
  const Quarter first = quarter_of(steps, 0), last = quarter_of(steps, kQuarters - 1);
  const auto change = [&](const SampledTurns::Seen& seen, int64_t time_ns) -> int64_t {
    if (seen.turn.label != steps.front()->label) return 0;
    if (seen.turn.start_ns >= last.front()->start_ns) return time_ns / std::ssize(last);
    return seen.turn.start_ns <= first.back()->start_ns ? -time_ns / std::ssize(first) : 0;
  };
  double more_ns = 0, more_starved_ns = 0, more_input_ns = 0, first_needed_ns = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    const StackMoment& moment = seen.moment;
    if (moment.role != ThreadRole::steps) return;
    more_ns += static_cast<double>(change(seen, moment.duration_ns));
    const int64_t starved_ns = time_starved_ns(moment);
    more_starved_ns += static_cast<double>(change(seen, starved_ns));
    if (change(seen, moment.duration_ns) < 0)
      first_needed_ns -= static_cast<double>(change(seen, moment.duration_ns - starved_ns));
    if (moment.doing == Doing::input && is_waiting(moment.state))
      more_input_ns += static_cast<double>(change(seen, moment.duration_ns));
  });
  const ThreadRole role = more_input_ns > more_ns / 2 ? ThreadRole::helper : ThreadRole::steps;
  finding.blame = turns.blame(
      [&](const SampledTurns::Seen& seen) {
        return seen.moment.role == role ? change(seen, seen.moment.duration_ns) : 0;
      },
      0.5);
  const bool needs_more = more_ns - more_starved_ns >= first_needed_ns / 2;
  return !turns.symptoms().is_sampled || needs_more || more_starved_ns <= more_ns / 2;
}

}  // namespace

std::optional<Finding> find_step_drift(const SampledTurns& turns) {
  std::map<std::string_view, std::vector<const StepSplit*>> by_label;
  for (const StepSplit* turn : turns.turns()) by_label[turn->label].push_back(turn);
  std::optional<Finding> worst;
  for (const auto& [label, steps] : by_label) {
    std::optional<Finding> finding = drift_of(turns, steps);
    if (finding && explain_drift(turns, steps, *finding) && (!worst || finding->cost_ns > worst->cost_ns))
      worst = std::move(finding);
  }
  return worst;
}

}  // namespace opscope
