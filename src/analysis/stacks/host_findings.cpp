#include "analysis/stacks/host_findings.hpp"

#include <cmath>

#include "analysis/coverage.hpp"

namespace opscope {
namespace {

using Seen = SampledTurns::Seen;

// One function must cost this share of the time, and no less than two thirds of it within the sampling's
// error.
constexpr double kLeastHostShare = 0.15;
constexpr int64_t kLeastHostStepNs = 1'000'000, kLeastHostSamples = 10;
constexpr size_t kLeastHostSteps = 3;

bool is_in_steady_step(const Seen& seen, const SteadySteps& steps) {
  return seen.moment.role == ThreadRole::steps && !steps.slow.contains(&seen.turn);
}

// Whether the step's thread is in the program's own business, which no other finding covers.
bool is_own_business(const Seen& seen, const SampledTurns& turns, const SteadySteps& steps) {
  if (!is_in_steady_step(seen, steps) || seen.moment.doing >= Doing::communication || is_model_work(seen))
    return false;
  // An operator has no frame. Where it has no scope either, it looks like own code that let go of the GIL.
  const bool shows_operators = turns.symptoms().has_operators && (!steps.is_light || seen.turn.detailed);
  const bool may_be_operator =
      seen.moment.state == ThreadState::native || seen.moment.state == ThreadState::lock;
  return shows_operators || !may_be_operator || seen.traits.in_library;
}

// A finding for the function with the most of the weighed time, if that is surely a large part of the steps.
std::optional<Finding> costliest_function(const SampledTurns& turns, const SteadySteps& steps,
                                          const SampledTurns::Weigh& weigh, int64_t& error_ns) {
  Finding finding = steps.blank(turns);
  finding.blame = turns.blame(weigh, 0);
  if (!finding.blame) return std::nullopt;
  std::set<const StepSplit*> met;
  int64_t samples = 0;
  turns.for_each([&](const Seen& seen) {
    if (!std::ranges::binary_search(finding.blame->nodes, seen.moment.node) || weigh(seen) == 0) return;
    met.insert(&seen.turn);
    samples += seen.moment.count;
  });
  finding.cost_ns = std::min(finding.blame->time_ns, finding.whole_ns);
  const auto cost_ns = static_cast<double>(finding.cost_ns), whole_ns = static_cast<double>(finding.whole_ns);
  if (samples < kLeastHostSamples || met.size() < std::min<size_t>(kLeastHostSteps, finding.steps) ||
      cost_ns < kLeastHostShare * whole_ns ||
      finding.cost_ns < kLeastHostStepNs * static_cast<int64_t>(finding.steps))
    return std::nullopt;
  error_ns =
      std::llround(1.96 * cost_ns * std::sqrt((1 - cost_ns / whole_ns) / static_cast<double>(samples)));
  if (cost_ns - static_cast<double>(error_ns) < kLeastHostShare * whole_ns * 2 / 3) return std::nullopt;
  return finding;
}

// Of the weighed time under the blamed function, the share of which `holds` is true.
double share_that(const SampledTurns& turns, const SampledTurns::Weigh& weigh, const Blame& blame,
                  const std::function<bool(const Seen&)>& holds) {
  double sum_ns = 0;
  turns.for_each([&](const Seen& seen) {
    if (holds(seen) && std::ranges::binary_search(blame.nodes, seen.moment.node))
      sum_ns += static_cast<double>(weigh(seen));
  });
  return sum_ns / static_cast<double>(blame.time_ns);
}

Interval time_of_moment(const StackMoment& moment) {
  return {moment.time_ns - moment.duration_ns, moment.time_ns};
}

void add_what_others_did(const SampledTurns& turns, const Coverage& waits, HostWait& wait) {
  const auto meanwhile = [&](const Seen& seen) {
    // A thread that is held up in the same way is not the one that is waited for.
    const bool is_blocked = seen.moment.state == ThreadState::lock || seen.moment.state == ThreadState::gil;
    return seen.moment.role == ThreadRole::steps || is_blocked ? 0
                                                               : waits.within_ns(time_of_moment(seen.moment));
  };
  wait.other = turns.blame(meanwhile, 0, {});
  if (wait.other && wait.other->time_ns < waits.total_ns() / 3) wait.other.reset();
  if (!wait.other) return;
  wait.other_is_helper = share_that(turns, meanwhile, *wait.other, [](const Seen& seen) {
                           return seen.moment.role == ThreadRole::helper;
                         }) > 0.5;
  wait.other_waits = share_that(turns, meanwhile, *wait.other,
                                [](const Seen& seen) { return is_waiting(seen.moment.state); }) > 0.5;
}

}  // namespace

Finding SteadySteps::blank(const SampledTurns& turns) const {
  Finding finding;
  for (const StepSplit* turn : turns.turns()) {
    if (slow.contains(turn)) continue;
    ++finding.steps;
    accumulate(finding.whole_ns, turn->duration_ns);
  }
  return finding;
}

std::optional<Finding> find_host_code(const SampledTurns& turns, const SteadySteps& steps) {
  const auto weigh = [&](const Seen& seen) {
    return !is_waiting(seen.moment.state) && is_own_business(seen, turns, steps) ? seen.moment.exposed_ns : 0;
  };
  HostCode code;
  std::optional<Finding> finding = costliest_function(turns, steps, weigh, code.error_ns);
  if (!finding || !finding->blame) return std::nullopt;
  const Blame& blame = *finding->blame;
  const auto share_of = [&](Doing doing) {
    return share_that(turns, weigh, blame, [&](const Seen& seen) { return seen.moment.doing == doing; });
  };
  code.has_small_ops = share_of(Doing::small_op) > 0.15;
  // A small model's layers are little else, and that is no fault until it is much of the step.
  if (code.has_small_ops && blame.source.function.ends_with("forward") &&
      finding->cost_ns < finding->whole_ns / 3)
    return std::nullopt;
  code.is_collecting = share_of(Doing::collection) > 0.5;
  int64_t unused_ns = 0;
  const auto weigh_the_rest = [&](const Seen& seen) {
    return std::ranges::binary_search(blame.nodes, seen.moment.node) ? 0 : weigh(seen);
  };
  if (const std::optional<Finding> next = costliest_function(turns, steps, weigh_the_rest, unused_ns))
    code.next = next->blame;
  finding->evidence = std::move(code);
  return finding;
}

std::optional<Finding> find_host_wait(const SampledTurns& turns, const SteadySteps& steps) {
  const auto weigh = [&](const Seen& seen) {
    const StackMoment& moment = seen.moment;
    // work.wait() has neither a frame nor a scope.
    const bool is_for_collective =
        moment.state == ThreadState::lock && moment.is_beside_collective && !seen.traits.in_threading;
    return moment.state > ThreadState::gil && !is_for_collective && is_own_business(seen, turns, steps)
               ? moment.exposed_ns
               : 0;
  };
  HostWait wait;
  std::optional<Finding> finding = costliest_function(turns, steps, weigh, wait.error_ns);
  if (!finding || !finding->blame) return std::nullopt;
  const Blame& blame = *finding->blame;
  std::array<int64_t, kThreadStateNames.size()> by_state{};
  std::vector<Interval> waits;
  turns.for_each([&](const Seen& seen) {
    if (!std::ranges::binary_search(blame.nodes, seen.moment.node) || weigh(seen) == 0) return;
    // That module waits for a child by reading its pipes, or by sleeping.
    accumulate(by_state[index_of(seen.traits.in_subprocess ? ThreadState::child : seen.moment.state)],
               weigh(seen));
    waits.push_back(time_of_moment(seen.moment));
  });
  wait.state = static_cast<ThreadState>(std::ranges::max_element(by_state) - by_state.begin());
  wait.is_queue =
      share_that(turns, weigh, blame, [](const Seen& seen) { return seen.traits.in_queue; }) > 0.5;
  if (wait.state != ThreadState::sleep) add_what_others_did(turns, Coverage(std::move(waits)), wait);
  finding->evidence = std::move(wait);
  return finding;
}

std::optional<Finding> find_fight_for_gil(const SampledTurns& turns, const SteadySteps& steps) {
  Finding finding = steps.blank(turns);
  int64_t samples = 0;
  turns.for_each([&](const Seen& seen) {
    if (seen.moment.state != ThreadState::gil || !is_in_steady_step(seen, steps)) return;
    accumulate(finding.cost_ns, seen.moment.exposed_ns);
    samples += seen.moment.count;
  });
  if (samples < kLeastHostSamples ||
      static_cast<double>(finding.cost_ns) < kLeastHostShare * static_cast<double>(finding.whole_ns))
    return std::nullopt;
  finding.cost_ns = std::min(finding.cost_ns, finding.whole_ns);
  finding.evidence = CpuStarved{CpuStarved::Cause::gil};
  finding.blame = turns.blame(
      [](const Seen& seen) {
        return seen.moment.role == ThreadRole::other && seen.moment.state == ThreadState::running
                   ? seen.moment.duration_ns
                   : 0;
      },
      0.3, {});
  return finding;
}

}  // namespace opscope
