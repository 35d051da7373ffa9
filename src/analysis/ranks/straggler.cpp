#include "analysis/ranks/straggler.hpp"

#include "analysis/durations.hpp"
#include "analysis/median.hpp"

namespace opscope {
namespace {

constexpr size_t kEnoughSteps = 8;

// The parts of a step; then all of them but communication; and the pause before it.
constexpr size_t kOwnWork = kPartCount, kPause = kPartCount + 1;
using Measures = std::array<std::vector<int64_t>, kPartCount + 2>;

struct PeerMeasures {
  std::map<const std::vector<const StepSplit*>*, Measures> by_peers;
  size_t ranks = 0;
  std::map<int64_t, std::vector<int64_t>> work_by_step;  // of all ranks
  int64_t sign = 1;                                      // -1 where a rank stands out by less work
};

int64_t measure(const StepSplit& step, size_t which) {
  if (which == kPause) return step.pause_ns;
  return which == kOwnWork ? step.duration_ns - step.parts_ns[index_of(Part::communication)]
                           : step.parts_ns[which];
}

// For each set of peers, their values in ascending order.
PeerMeasures measures_of_peers(std::span<const std::vector<LateStep>> steps) {
  PeerMeasures all{.ranks = steps.size()};
  for (const std::vector<LateStep>& of_rank : steps) {
    for (const LateStep& step : of_rank) {
      all.work_by_step[step.step->index].push_back(measure(*step.step, kOwnWork));
      const auto [entry, added] = all.by_peers.try_emplace(step.peers.get());
      for (size_t which = 0; added && which < entry->second.size(); ++which) {
        for (const StepSplit* peer : *step.peers) entry->second[which].push_back(measure(*peer, which));
        std::ranges::sort(entry->second[which]);
      }
    }
  }
  for (auto& [index, work_ns] : all.work_by_step) std::ranges::sort(work_ns);
  return all;
}

using Straggler = RanksResult::Straggler;

int64_t median_of(std::span<const LateStep> steps, int64_t LateStep::*field) {
  std::vector<int64_t> values;
  values.reserve(steps.size());
  for (const LateStep& step : steps) values.push_back(step.*field);
  return median(std::move(values));
}

// One rank's steps, each held against its peers.
class Comparison {
 public:
  Comparison(std::span<const LateStep> steps, const PeerMeasures& all) : steps_(steps) {
    std::vector<int64_t> durations_ns, usual_work_ns, pauses_ns;
    for (const LateStep& judged : steps) {
      const StepSplit* const step = judged.step;
      const Measures& measures = all.by_peers.at(judged.peers.get());
      usual_work_ns.push_back(median_of_others(measures[kOwnWork], measure(*step, kOwnWork)));
      durations_ns.push_back(step->duration_ns);
      if (const std::vector<int64_t>& job_ns = all.work_by_step.at(step->index);
          job_ns.size() > 1 && all.ranks > judged.peers->size()) {
        const int64_t own_ns = measure(*step, kOwnWork);
        over_job_ns_.push_back(own_ns - median_of_others(job_ns, own_ns));
      }
      pauses_ns.push_back(median_of_others(measures[kPause], step->pause_ns));
      for (size_t which = 0; which < measures.size(); ++which)
        excess_ns_[which].push_back(
            all.sign * (measure(*step, which) - median_of_others(measures[which], measure(*step, which))));
    }
    // From few steps, only a plain case can be told from chance.
    const int64_t one_in = steps.size() >= kEnoughSteps ? 10 : 5;
    const auto least_ns = [&] {
      return std::max({median(usual_work_ns) / one_in, median(durations_ns) / (2 * one_in), int64_t{1}});
    };
    least_ns_ = least_ns();
    // Pauses that all ranks have alike, as a server's, are no work.
    for (size_t at = 0; at < steps.size(); ++at) {
      usual_work_ns[at] -= pauses_ns[at];
      durations_ns[at] -= pauses_ns[at];
    }
    if (const int64_t in_steps_ns = least_ns(); median(excess_ns_[kPause]) < in_steps_ns / 2)
      least_ns_ = in_steps_ns;
  }

  // The steps in which it is awaited, and has more work, by over this share of what counts.
  std::vector<LateStep> late_steps(double share) const {
    std::vector<LateStep> late;
    for (size_t at = 0; at < steps_.size(); ++at) {
      const int64_t by_ns = std::min(steps_[at].awaited_ns, excess_ns_[kOwnWork][at]);
      if (static_cast<double>(by_ns) > share * static_cast<double>(least_ns_)) late.push_back(steps_[at]);
    }
    return late;
  }

  // If it is late in nearly all of them.
  std::optional<Straggler> judge() const {
    const size_t count = steps_.size(), late_steps = this->late_steps(0.5).size();
    if (count < 2 || late_steps < (count >= kEnoughSteps ? (4 * count + 4) / 5 : count)) return std::nullopt;
    const int64_t awaited_ns = median_of(steps_, &LateStep::awaited_ns);
    if (awaited_ns < least_ns_ || median(excess_ns_[kOwnWork]) < least_ns_) return std::nullopt;
    // It has as much work as most ranks, and is late only beside its small group's early one.
    if (over_job_ns_.size() > count / 2 && std::abs(median(over_job_ns_)) < least_ns_ / 2)
      return std::nullopt;
    Straggler found{
        .late_ns = median_of(steps_, &LateStep::late_ns), .late_steps = late_steps, .steps = count};
    for (size_t part = 0; part < kPartCount; ++part) {
      const int64_t typical_ns = median(excess_ns_[part]);
      if (part == index_of(Part::communication) || typical_ns <= found.excess_ns) continue;
      found.part = static_cast<Part>(part);
      found.excess_ns = typical_ns;
    }
    // What the others did beside a pending collective may have counted as communication.
    if (found.late_ns < awaited_ns) found.excess_ns = std::min(found.excess_ns, found.late_ns);
    return found;
  }

 private:
  std::span<const LateStep> steps_;
  Measures excess_ns_;
  std::vector<int64_t> over_job_ns_;  // its work beyond the typical rank's, where its peers are not all ranks
  int64_t least_ns_ = 0;
};

// A rank's late steps.
struct Spell {
  std::vector<LateStep> steps;
  int64_t late_ns = 0;  // without the longest few, which may be stalls of another cause

  explicit Spell(std::vector<LateStep> late) : steps(std::move(late)) {
    constexpr size_t kExcused = 2;
    std::vector<int64_t> times_ns;
    for (const LateStep& step : steps) times_ns.push_back(step.late_ns);
    std::ranges::sort(times_ns);
    times_ns.resize(times_ns.size() - std::min(times_ns.size(), kExcused));
    for (const int64_t time_ns : times_ns) accumulate(late_ns, time_ns);
    // Chance delays, which are far shorter than those that have most of the time, are no part of it.
    int64_t typical_ns = 0;
    for (int64_t left_ns = late_ns / 2; left_ns > 0; times_ns.pop_back())
      left_ns -= typical_ns = times_ns.back();
    std::erase_if(steps, [&](const LateStep& step) { return step.late_ns < typical_ns / 3; });
  }

  // `whole` is all of the rank's steps.
  std::optional<Straggler> judge(std::span<const LateStep> whole, const PeerMeasures& all) const {
    constexpr size_t kLeastLateSteps = 12;
    constexpr double kLeastShare = 0.1;
    std::optional<Straggler> found =
        steps.size() >= kLeastLateSteps ? Comparison(steps, all).judge() : std::nullopt;
    if (!found) return std::nullopt;
    found->steps = whole.size();
    found->spell = {steps.front().step->index, steps.back().step->index + 1};
    double whole_ns = 0;
    for (const LateStep& step : whole)
      whole_ns += static_cast<double>(step.step->duration_ns - step.step->pause_ns);
    const double cost_ns = static_cast<double>(found->late_ns) * static_cast<double>(found->late_steps);
    return cost_ns >= kLeastShare * whole_ns ? found : std::nullopt;
  }
};

// Of a job in which no rank is always late: those that have nearly all the late steps, as when they have
// become slow or are slow now and then. Chance spreads them over all ranks.
std::vector<std::pair<size_t, Straggler>> stragglers_in_spells(std::span<const std::vector<LateStep>> steps,
                                                               const PeerMeasures& all) {
  constexpr int64_t kLeastLead = 5;
  std::vector<Spell> spells;
  int64_t most_ns = 0;
  for (const std::vector<LateStep>& of_rank : steps)
    most_ns = std::max(most_ns, spells.emplace_back(Comparison(of_rank, all).late_steps(1)).late_ns);
  std::vector<std::pair<size_t, Straggler>> found;
  for (size_t rank = 0; rank < steps.size(); ++rank) {
    if (spells[rank].late_ns <= most_ns / kLeastLead) continue;
    std::optional<Straggler> one = spells[rank].judge(steps[rank], all);
    if (!one) return {};
    found.emplace_back(rank, std::move(*one));
  }
  if (3 * found.size() > 2 * steps.size()) found.clear();
  return found;
}

std::vector<std::pair<size_t, Straggler>> all_stragglers(std::span<const std::vector<LateStep>> steps,
                                                         const PeerMeasures& all) {
  std::vector<std::pair<size_t, Straggler>> found;
  for (size_t rank = 0; rank < steps.size(); ++rank) {
    if (std::optional<Straggler> one = Comparison(steps[rank], all).judge())
      found.emplace_back(rank, std::move(*one));
  }
  return found.empty() ? stragglers_in_spells(steps, all) : found;
}

// Gives its place too.
std::pair<size_t, Straggler> worst_of(std::span<const std::pair<size_t, Straggler>> found,
                                      std::span<const RankFacts* const> ranks) {
  auto [place, worst] =
      *std::ranges::max_element(found, {}, [](const auto& one) { return one.second.late_ns; });
  for (const auto& [rank, other] : found) {
    if (rank != place && other.late_ns >= worst.late_ns / 2)
      worst.alike.push_back(ranks[rank]->collectives.rank);
  }
  worst.rank = ranks[place]->collectives.rank;
  worst.has_steps = !ranks[place]->steps.rows.empty();
  return {place, worst};
}

std::string scope_behind(std::span<const RankFacts* const> ranks, const RankFacts& late,
                         const RanksResult::Straggler& straggler) {
  const auto each_step_ns = [&](const RankFacts& rank, const auto& key) {
    const auto found = rank.self_ns.find(key);
    const int64_t steps =
        straggler.has_steps ? std::ssize(rank.steps.rows) : static_cast<int64_t>(straggler.steps);
    return found != rank.self_ns.end() ? found->second / std::max<int64_t>(steps, 1) : 0;
  };
  std::pair<int64_t, std::string> most{
      static_cast<int64_t>(straggler.share() * static_cast<double>(straggler.excess_ns)) / 3, ""};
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

// With no steps there are no parts, so the sums of the whole trace say where the time went.
Part busiest_part(std::span<const RankFacts* const> ranks, size_t late) {
  std::array<std::vector<int64_t>, kPartCount> sums_ns;
  for (const RankFacts* rank : ranks) {
    for (std::vector<int64_t>& of_part : sums_ns) of_part.push_back(0);
    for (const auto& [key, time_ns] : rank->self_ns) {
      // A host that waits for its device has done no work by that.
      if (key.first != Part::communication && key.first != Part::runtime)
        accumulate(sums_ns[index_of(key.first)].back(), time_ns);
    }
  }
  std::pair<int64_t, Part> most{0, Part::other};
  for (size_t part = 0; part < kPartCount; ++part)
    most = std::max(most, {sums_ns[part][late] - median(sums_ns[part]), static_cast<Part>(part)});
  return most.second;
}

}  // namespace

std::optional<RanksResult::Straggler> find_straggler(std::span<const RankFacts* const> ranks,
                                                     std::span<const std::vector<LateStep>> steps) {
  const std::vector<std::pair<size_t, Straggler>> found = all_stragglers(steps, measures_of_peers(steps));
  if (found.empty()) return std::nullopt;
  auto [place, worst] = worst_of(found, ranks);
  if (!worst.has_steps) worst.part = busiest_part(ranks, place);
  worst.scope = scope_behind(ranks, *ranks[place], worst);
  return worst;
}

std::optional<RanksResult::Straggler> find_early_rank(std::span<const RankFacts* const> ranks,
                                                      std::vector<std::vector<LateStep>> steps) {
  for (std::vector<LateStep>& of_rank : steps) {
    for (LateStep& step : of_rank) step.peers = step.awaited_peers;
  }
  PeerMeasures all = measures_of_peers(steps);
  all.sign = -1;
  constexpr size_t kTalk = index_of(Part::communication);
  for (std::vector<LateStep>& of_rank : steps) {
    for (LateStep& step : of_rank) {
      const int64_t own_ns = measure(*step.step, kTalk);
      step.late_ns = step.awaited_ns = std::min(
          step.early_ns, own_ns - median_of_others(all.by_peers.at(step.peers.get())[kTalk], own_ns));
    }
  }
  const std::vector<std::pair<size_t, Straggler>> found = all_stragglers(steps, all);
  return found.empty() ? std::nullopt : std::optional(worst_of(found, ranks).second);
}

}  // namespace opscope
