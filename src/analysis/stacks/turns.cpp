#include "analysis/stacks/turns.hpp"

namespace opscope {

bool is_model_work(const SampledTurns::Seen& seen) {
  const Doing doing = seen.moment.doing;
  if (seen.traits.in_saving) return doing == Doing::sync;
  return seen.traits.in_model || doing == Doing::op || doing == Doing::sync ||
         (doing == Doing::call_out && !seen.traits.under_autograd);
}

SampledTurns::SampledTurns(std::span<const StepSplit* const> turns, const StackSymptoms& symptoms)
    : turns_(turns), symptoms_(symptoms), blamer_(symptoms.tree) {
  turn_of_moment_.reserve(symptoms.moments.size());
  for (const StackMoment& moment : symptoms.moments) {
    const auto after = std::ranges::upper_bound(turns, moment.time_ns, {}, &StepSplit::start_ns);
    const StepSplit* const turn = after != turns.begin() ? after[-1] : nullptr;
    turn_of_moment_.push_back(
        turn != nullptr && moment.time_ns - turn->start_ns <= turn->duration_ns ? turn : nullptr);
  }
  constexpr double kLoopShare = 0.5;
  loop_ = blamer_.usual_in(times([](const Seen& seen) {
                             const bool counts =
                                 seen.moment.role == ThreadRole::steps && seen.traits.in_model;
                             return counts ? seen.moment.duration_ns : 0;
                           }),
                           kLoopShare);
  // Whatever a program does is under its outermost frame.
  for (const StackTree::Node& node : symptoms.tree.nodes) {
    const StackTree::Place& place = symptoms.tree.places[node.place];
    if (place.source.function == "<module>") loop_.functions.insert(place.function);
  }
}

void SampledTurns::for_each(const std::function<void(const Seen&)>& visit) const {
  for (size_t at = 0; at < turn_of_moment_.size(); ++at) {
    const StackMoment& moment = symptoms_.moments[at];
    if (turn_of_moment_[at] != nullptr) visit({moment, blamer_.traits(moment.node), *turn_of_moment_[at]});
  }
}

NodeTimes SampledTurns::times(const Weigh& weigh) const {
  NodeTimes by_node;
  for_each([&](const Seen& seen) {
    const int64_t time_ns = std::clamp(weigh(seen), -kTimeLimitNs / 2, kTimeLimitNs / 2);
    if (time_ns == 0) return;
    int64_t& sum_ns = by_node[seen.moment.node];
    sum_ns = std::clamp(sum_ns + time_ns, -kTimeLimitNs, kTimeLimitNs);
  });
  return by_node;
}

std::optional<Blame> SampledTurns::blame(const Weigh& weigh, double least_share,
                                         const UsualCode& usual) const {
  constexpr int64_t kLeastSamples = 3;
  const NodeTimes by_node = times(weigh);
  std::optional<Blame> found = blamer_.blame(by_node, usual);
  if (!found) return found;
  double all_ns = 0;
  for (const auto& entry : by_node) all_ns += static_cast<double>(entry.second);
  int64_t samples = 0;
  for_each([&](const Seen& seen) {
    if (std::ranges::binary_search(found->nodes, seen.moment.node) && weigh(seen) > 0)
      samples += seen.moment.count;
  });
  return samples >= kLeastSamples && static_cast<double>(found->time_ns) >= least_share * all_ns
             ? found
             : std::nullopt;
}

}  // namespace opscope
