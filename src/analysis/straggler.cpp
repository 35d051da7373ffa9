#include "analysis/straggler.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

// The parts of a step, and then all of them but communication.
constexpr size_t kOwnWork = kPartCount;
using Measures = std::array<std::vector<int64_t>, kPartCount + 1>;
using StepKey = std::pair<std::string_view, int64_t>;

int64_t measure(const StepSplit& step, size_t which) {
  return which == kOwnWork ? step.duration_ns - step.parts_ns[index_of(Part::communication)]
                           : step.parts_ns[which];
}

// For each step, all ranks' values in ascending order.
std::map<StepKey, Measures> measures_by_step(std::span<const std::vector<LateStep>> steps) {
  std::map<StepKey, Measures> all;
  for (const std::vector<LateStep>& of_rank : steps) {
    for (const auto& [step, late_ns, has_collective] : of_rank) {
      Measures& measures = all[{step->label, step->index}];
      for (size_t which = 0; which < measures.size(); ++which)
        measures[which].push_back(measure(*step, which));
    }
  }
  for (auto& [key, measures] : all) {
    for (std::vector<int64_t>& values : measures) std::ranges::sort(values);
  }
  return all;
}

std::optional<RanksResult::Straggler> judge(const std::vector<LateStep>& steps,
                                            const std::map<StepKey, Measures>& all) {
  Measures excess_ns;
  std::vector<int64_t> late_ns, durations_ns;
  for (const auto& [step, late, has_collective] : steps) {
    const Measures& measures = all.at({step->label, step->index});
    if (measures[kOwnWork].size() < 2) continue;
    late_ns.push_back(late);
    durations_ns.push_back(step->duration_ns);
    for (size_t which = 0; which < measures.size(); ++which)
      excess_ns[which].push_back(measure(*step, which) -
                                 median_of_others(measures[which], measure(*step, which)));
  }
  // From few steps, only a plain case can be told from chance.
  const size_t count = late_ns.size();
  const int64_t least_ns = std::max<int64_t>(median(durations_ns) / (count >= 8 ? 10 : 4), 1);
  RanksResult::Straggler found{.late_ns = median(late_ns), .steps = count};
  for (size_t at = 0; at < count; ++at)
    found.late_steps += late_ns[at] > least_ns / 2 && excess_ns[kOwnWork][at] > least_ns / 2 ? 1 : 0;
  if (count < 2 || found.late_steps < (count >= 8 ? (4 * count + 4) / 5 : count) ||
      found.late_ns < least_ns || median(excess_ns[kOwnWork]) < least_ns)
    return std::nullopt;
  for (size_t part = 0; part < kPartCount; ++part) {
    const int64_t typical_ns = median(excess_ns[part]);
    if (part == index_of(Part::communication) || typical_ns <= found.excess_ns) continue;
    found.part = static_cast<Part>(part);
    found.excess_ns = typical_ns;
  }
  return found;
}

std::string scope_behind(std::span<const RankFacts* const> ranks, const RankFacts& late,
                         const RanksResult::Straggler& straggler) {
  const auto each_step_ns = [](const RankFacts& rank, const auto& key) {
    const auto found = rank.self_ns.find(key);
    return found != rank.self_ns.end() ? found->second / std::max<int64_t>(std::ssize(rank.steps.rows), 1)
                                       : 0;
  };
  std::pair<int64_t, std::string> most{straggler.excess_ns / 3, ""};
  for (const auto& [key, self_ns] : late.self_ns) {
    if (key.first != straggler.part || each_step_ns(late, key) <= most.first) continue;
    std::vector<int64_t> others_ns;
    for (const RankFacts* rank : ranks) {
      if (rank != &late) others_ns.push_back(each_step_ns(*rank, key));
    }
    most = std::max(most, {each_step_ns(late, key) - median(std::move(others_ns)), key.second});
  }
  return most.second;
}

}  // namespace

std::optional<RanksResult::Straggler> find_straggler(std::span<const RankFacts* const> ranks,
                                                     std::span<const std::vector<LateStep>> steps) {
  const std::map<StepKey, Measures> all = measures_by_step(steps);
  std::optional<RanksResult::Straggler> worst;
  size_t place = 0;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const std::optional<RanksResult::Straggler> found = judge(steps[rank], all);
    if (!found || (worst && found->late_ns <= worst->late_ns)) continue;
    worst = found;
    place = rank;
  }
  if (!worst) return worst;
  worst->rank = ranks[place]->steps.rows.front().rank;
  worst->scope = scope_behind(ranks, *ranks[place], *worst);
  return worst;
}

}  // namespace opscope
