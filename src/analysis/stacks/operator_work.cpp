#include "analysis/stacks/operator_work.hpp"

#include "analysis/stacks/costly_function.hpp"

namespace opscope {
namespace {

template <typename Holds>
double steady_time_ns(const SampledTurns& turns, const SteadySteps& steps, Holds holds) {
  double sum_ns = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    if (is_in_steady_step(seen, steps) && holds(seen)) sum_ns += static_cast<double>(seen.moment.exposed_ns);
  });
  return sum_ns;
}

// Nothing, where its step does not tell when the passes were.
std::optional<bool> is_outside_passes(const SampledTurns::Seen& seen) {
  const std::optional<StepPhases>& phases = seen.turn.phases;
  if (!phases) return std::nullopt;
  const int64_t left_ns = seen.turn.start_ns + seen.turn.duration_ns - seen.moment.time_ns;
  return left_ns < phases->tail_ns || left_ns - phases->tail_ns > phases->forward_backward_ns;
}

bool is_after_passes(const SampledTurns::Seen& seen) {
  return seen.turn.phases &&
         seen.turn.start_ns + seen.turn.duration_ns - seen.moment.time_ns < seen.turn.phases->tail_ns;
}

}  // namespace

std::optional<Finding> find_operators_aside(const SampledTurns& turns, const SteadySteps& steps) {
  using Seen = SampledTurns::Seen;
  constexpr double kLeastShare = 0.2;
  const auto weigh = [&](const Seen& seen) -> int64_t {
    const StackTraits& traits = seen.traits;
    if (!is_in_steady_step(seen, steps) || traits.in_model || traits.is_forward || traits.in_optimizer ||
        traits.in_loader || traits.under_autograd || seen.moment.doing > Doing::op ||
        is_waiting(seen.moment.state))
      return 0;
    return seen.moment.exposed_ns;
  };
  HostCode code;
  std::optional<Finding> finding = costliest_function(turns, steps, weigh, code.error_ns, kLeastShare);
  if (!finding || !finding->blame) return std::nullopt;
  const Blame& blame = *finding->blame;
  const auto share = [&](const std::function<bool(const Seen&)>& holds) {
    return share_that(turns, weigh, blame, holds);
  };
  const auto time_ns = [&](const auto& holds) { return steady_time_ns(turns, steps, holds); };
  const double backward_ns = time_ns([](const Seen& seen) { return seen.traits.in_backward; });
  const bool has_optimizer = time_ns([](const Seen& seen) { return seen.traits.in_optimizer; }) > 0;
  if (backward_ns == 0 || turns.is_of_loop(blame.source) ||
      share([&](const Seen& seen) { return is_own_business(seen, turns, steps); }) > 0.5)
    return std::nullopt;
  // Products ahead of the backward pass are a frozen model's where they are in a method, or where the other
  // layers outweigh that pass too.
  const double layers_ns =
      time_ns([&](const Seen& seen) { return seen.traits.in_layer && !is_under(blame, seen); });
  if ((blame.source.function.find('.') != std::string::npos || layers_ns > 1.5 * backward_ns) &&
      share([](const Seen& seen) { return seen.moment.is_multiplying && !is_after_passes(seen); }) > 0.15)
    return std::nullopt;
  const auto cost_ns = static_cast<double>(blame.time_ns);
  const bool is_aside =
      has_optimizer && share([](const Seen& seen) { return is_outside_passes(seen) == true; }) >
                           4 * share([](const Seen& seen) { return is_outside_passes(seen) == false; });
  // A model's gradients take at least as long as the model.
  const bool outweighs_backward =
      cost_ns > backward_ns &&
      (share([](const Seen& seen) { return seen.traits.in_layer; }) < 0.5 || cost_ns > layers_ns);
  if (!is_aside && !outweighs_backward) return std::nullopt;
  code.operators = is_aside ? HostCode::Operators::outside_passes : HostCode::Operators::outweigh_backward;
  finding->evidence = std::move(code);
  return finding;
}

std::optional<Finding> find_small_graph(const SampledTurns& turns, const SteadySteps& steps) {
  using Seen = SampledTurns::Seen;
  // An operator has up to so many in its gradient.
  constexpr double kMostGradientWork = 4;
  const auto weigh = [&](const Seen& seen) {
    const bool counts =
        is_in_steady_step(seen, steps) && shows_operators(seen, turns, steps) && seen.moment.is_brief &&
        seen.moment.doing <= Doing::small_op && !is_waiting(seen.moment.state) && !seen.traits.in_backward &&
        !seen.traits.in_optimizer && !seen.traits.in_loader && is_outside_passes(seen) == false;
    return counts ? seen.moment.exposed_ns : 0;
  };
  HostCode code{.has_small_ops = true};
  std::optional<Finding> finding =
      costliest_function(turns, steps, weigh, code.error_ns, kLeastHostShare / 3);
  if (!finding || !finding->blame) return std::nullopt;
  const Blame& blame = *finding->blame;
  const auto share = [&](const std::function<bool(const Seen&)>& holds) {
    return share_that(turns, weigh, blame, holds);
  };
  // A small model is all small operators, and no one function's fault.
  if (turns.is_of_loop(blame.source) ||
      share([](const Seen& seen) { return seen.moment.doing == Doing::small_op; }) < 0.15 ||
      share([](const Seen& seen) { return seen.traits.is_forward || seen.traits.in_model; }) > 0.5)
    return std::nullopt;
  const double others_ns = steady_time_ns(
      turns, steps, [&](const Seen& seen) { return weigh(seen) > 0 && !is_under(blame, seen); });
  const double backward_ns = steady_time_ns(turns, steps, [&](const Seen& seen) {
    return seen.traits.in_backward && seen.moment.is_brief && shows_operators(seen, turns, steps) &&
           !is_waiting(seen.moment.state);
  });
  code.backward_ns =
      static_cast<int64_t>(std::min(backward_ns - kMostGradientWork * others_ns,
                                    kMostGradientWork * static_cast<double>(finding->cost_ns)));
  if (code.backward_ns < finding->cost_ns / 2) return std::nullopt;
  finding->cost_ns = std::min(finding->cost_ns + code.backward_ns, finding->whole_ns);
  if (static_cast<double>(finding->cost_ns) < kLeastHostShare * static_cast<double>(finding->whole_ns))
    return std::nullopt;
  finding->evidence = std::move(code);
  return finding;
}

}  // namespace opscope
