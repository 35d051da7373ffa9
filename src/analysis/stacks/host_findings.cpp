#include "analysis/stacks/host_findings.hpp"

#include "analysis/coverage.hpp"
#include "analysis/stacks/costly_function.hpp"
#include "analysis/stacks/operator_work.hpp"

namespace opscope {
namespace {

using Seen = SampledTurns::Seen;

bool is_waiting_there(const Seen& seen) { return is_waiting(seen.moment.state); }

int64_t part_of_cost(const Finding& finding, double share) {
  return static_cast<int64_t>(std::clamp(share, 0.0, 1.0) * static_cast<double>(finding.cost_ns));
}

Interval time_of_moment(const StackMoment& moment) {
  return {moment.time_ns - moment.duration_ns, moment.time_ns};
}

// Gives whether no other function was at work beside the one that it names.
bool add_what_others_did(const SampledTurns& turns, const Coverage& waits, HostWait& wait) {
  const auto meanwhile = [&](const Seen& seen) {
    // A thread that is held up in the same way is not the one that is waited for.
    const bool is_blocked = seen.moment.state == ThreadState::lock || seen.moment.state == ThreadState::gil;
    return seen.moment.role == ThreadRole::steps || is_blocked ? 0
                                                               : waits.within_ns(time_of_moment(seen.moment));
  };
  wait.other = turns.blame(meanwhile, 0, {});
  if (wait.other && wait.other->time_ns < waits.total_ns() / 3) wait.other.reset();
  if (!wait.other) return false;
  wait.other_is_helper = share_that(turns, meanwhile, *wait.other, [](const Seen& seen) {
                           return seen.moment.role == ThreadRole::helper;
                         }) > 0.5;
  wait.other_waits = share_that(turns, meanwhile, *wait.other,
                                [](const Seen& seen) { return is_waiting(seen.moment.state); }) > 0.5;
  const std::optional<Blame> next =
      turns.blame([&](const Seen& seen) { return is_under(*wait.other, seen) ? 0 : meanwhile(seen); }, 0, {});
  return !next || next->time_ns < waits.total_ns() / 3;
}

std::optional<Finding> find_host_code(const SampledTurns& turns, const SteadySteps& steps,
                                      const SampledTurns::Weigh& weigh) {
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
  code.waiting_ns = part_of_cost(*finding, share_that(turns, weigh, blame, is_waiting_there));
  int64_t unused_ns = 0;
  const auto weigh_the_rest = [&](const Seen& seen) { return is_under(blame, seen) ? 0 : weigh(seen); };
  if (const std::optional<Finding> next = costliest_function(turns, steps, weigh_the_rest, unused_ns))
    code.next = next->blame;
  finding->evidence = std::move(code);
  return finding;
}

std::optional<Finding> find_host_wait(const SampledTurns& turns, const SteadySteps& steps,
                                      const SampledTurns::Weigh& weigh) {
  HostWait wait;
  std::optional<Finding> finding = costliest_function(turns, steps, weigh, wait.error_ns);
  if (!finding || !finding->blame) return std::nullopt;
  const Blame& blame = *finding->blame;
  std::array<int64_t, kThreadStateNames.size()> by_state{};
  std::vector<Interval> waits;
  turns.for_each([&](const Seen& seen) {
    if (!is_under(blame, seen) || weigh(seen) == 0 || !is_waiting_there(seen)) return;
    // That module waits for a child by reading its pipes, or by sleeping.
    accumulate(by_state[index_of(seen.traits.in_subprocess ? ThreadState::child : seen.moment.state)],
               weigh(seen));
    waits.push_back(time_of_moment(seen.moment));
  });
  wait.state = static_cast<ThreadState>(std::ranges::max_element(by_state) - by_state.begin());
  wait.is_queue =
      share_that(turns, weigh, blame, [](const Seen& seen) { return seen.traits.in_queue; }) > 0.5;
  const bool is_only_other =
      wait.state != ThreadState::sleep && add_what_others_did(turns, Coverage(std::move(waits)), wait);
  wait.running_ns = part_of_cost(*finding, share_that(turns, weigh, blame, std::not_fn(is_waiting_there)));
  // That the loop waits says nothing of why.
  if (is_only_other && wait.is_queue && turns.is_of_loop(blame.source))
    wait.waiter = std::exchange(finding->blame->source, wait.other->source);
  finding->evidence = std::move(wait);
  return finding;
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

std::vector<Finding> find_host_faults(const SampledTurns& turns, const SteadySteps& steps) {
  const auto weigh = [&](const Seen& seen) {
    const StackMoment& moment = seen.moment;
    // work.wait() has neither a frame nor a scope.
    const bool is_for_collective =
        moment.state == ThreadState::lock && moment.is_beside_collective && !seen.traits.in_threading;
    return moment.state != ThreadState::gil && !is_for_collective && is_own_business(seen, turns, steps)
               ? moment.exposed_ns
               : 0;
  };
  // A function that both runs and waits is one fault, of the kind that has more of its time.
  std::optional<Blame> both = turns.blame(weigh, 0);
  if (both && turns.is_of_loop(both->source)) both.reset();
  const bool mostly_waits = both && share_that(turns, weigh, *both, is_waiting_there) > 0.5;
  const auto is_a_wait = [&](const Seen& seen) {
    return both && is_under(*both, seen) ? mostly_waits : is_waiting_there(seen);
  };
  std::optional<Finding> code =
      find_host_code(turns, steps, [&](const Seen& seen) { return is_a_wait(seen) ? 0 : weigh(seen); });
  for (const std::optional<Finding>& other :
       {find_operators_aside(turns, steps), find_small_graph(turns, steps)}) {
    if (other && (!code || other->cost_ns > code->cost_ns + code->cost_ns / 4)) code = other;
  }
  std::vector<Finding> found;
  if (code) found.push_back(std::move(*code));
  if (auto wait =
          find_host_wait(turns, steps, [&](const Seen& seen) { return is_a_wait(seen) ? weigh(seen) : 0; }))
    found.push_back(std::move(*wait));
  return found;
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
