#include "analysis/predict/whatif.hpp"

#include <fmt/format.h>

#include <cmath>

#include "analysis/median.hpp"
#include "analysis/predict/job_graph.hpp"
#include "base/error.hpp"

namespace opscope {
namespace {

// Ranks that lack a step cannot wait for each other in it.
std::vector<Excerpt::Step> steps_of_all_ranks(std::span<const Excerpt> excerpts, const Excerpt& own) {
  std::vector<Excerpt::Step> steps = own.steps;
  for (const Excerpt& other : excerpts) {
    if (other.steps.empty()) continue;
    std::erase_if(steps, [&](const Excerpt::Step& step) {
      return step.index < other.steps.front().index || step.index > other.steps.back().index;
    });
  }
  return steps.empty() ? own.steps : steps;
}

// What a name is looked for in, unless that is the whole run.
std::string part_replayed(const Excerpt& excerpt) {
  if (excerpt.all_steps == 0) return "; if the run is long, only a part is replayed, which --time chooses";
  if (excerpt.steps.empty() ||
      (excerpt.steps.size() == excerpt.all_steps && excerpt.kind == Excerpt::Kind::any))
    return "";
  return fmt::format("; those lie between steps {} and {}, and --steps chooses others",
                     excerpt.steps.front().index, excerpt.steps.back().index);
}

std::vector<Change> idle_changes(std::span<const Excerpt> excerpts, const Scenario& scenario,
                                 bool has_straggler) {
  std::vector<Change> idle;
  for (size_t at = 0; at < scenario.size(); ++at) {
    const Change& change = scenario[at];
    std::vector<std::string> names;
    bool is_met = change.of == Change::Of::straggler && has_straggler, is_known = false;
    for (const Excerpt& excerpt : excerpts) {
      if (at >= excerpt.unmet.size()) continue;
      is_known = true;
      const auto& near = excerpt.unmet[at];
      is_met = is_met || !near;
      if (near) names.insert(names.end(), near->begin(), near->end());
    }
    if (is_met || !is_known) continue;
    if (change.of == Change::Of::name) {
      names = nearest_to_pattern(change.pattern, std::move(names));
      for (std::string& name : names) name = fmt::format("'{:.80}'", name);
      throw Error(fmt::format(
          "--scale: no scope, task or function that works for the replayed steps matches '{}'{}{}{}",
          change.pattern, names.empty() ? "" : "; the nearest are ", fmt::join(names, ", "),
          part_replayed(excerpts.front())));
    }
    idle.push_back(change);
  }
  return idle;
}

class Predictor {
 public:
  Predictor(std::span<const Excerpt> excerpts, std::span<const RankCollectives> collectives)
      : excerpts_(excerpts),
        graph_(excerpts, collectives, match_collectives(collectives)),
        plain_(graph_.replay({})) {
    const auto has_backlog = [](const Excerpt& own) {
      return std::ranges::any_of(own.links, &Link::is_backlog);
    };
    if (std::ranges::any_of(excerpts, has_backlog)) plain_from_idle_ = graph_.replay({.starts_idle = true});
  }

  // The changed job would not have built up the same backlog, and a replay that used it up would seem too
  // fast. So only the first step has it, and the others are taken from runs that start with idle devices.
  Prediction predict(JobGraph::Rules rules) const {
    const JobGraph::Run changed = graph_.replay(rules);
    const size_t place = place_to_show(rules, changed);
    for (const Excerpt& excerpt : excerpts_) {
      if (excerpt.too_large != Excerpt::TooLarge::nothing) return {.too_large = excerpt.too_large};
    }
    if (place == excerpts_.size()) return {};
    const Excerpt* const own = &excerpts_[place];
    const std::vector<Excerpt::Step> steps = steps_of_all_ranks(excerpts_, *own);
    rules.starts_idle = plain_from_idle_ && steps.size() > 1;
    const JobGraph::Run changed_from_idle = rules.starts_idle ? graph_.replay(rules) : JobGraph::Run();
    const JobGraph::Run& later_plain = rules.starts_idle ? *plain_from_idle_ : plain_;
    const JobGraph::Run& later_changed = rules.starts_idle ? changed_from_idle : changed;
    std::array<std::vector<int64_t>, 3> durations_ns;
    double all_ns = 0, gain_ns = 0;
    for (const Excerpt::Step& step : steps) {
      const auto since_ns = [&](const JobGraph::Run& run, PointId point) {
        return graph_.time_ns(run, place, step.done) - graph_.time_ns(run, place, point);
      };
      const auto saved_since_ns = [&](PointId point) {
        const bool is_first = &step == steps.data();
        return since_ns(is_first ? plain_ : later_plain, point) -
               since_ns(is_first ? changed : later_changed, point);
      };
      durations_ns[0].push_back(own->times_ns[index_of(step.done)] - own->times_ns[index_of(step.begin)]);
      durations_ns[1].push_back(since_ns(plain_, step.begin));
      durations_ns[2].push_back(std::max<int64_t>(durations_ns[1].back() - saved_since_ns(step.begin), 0));
      all_ns += static_cast<double>(since_ns(plain_, step.since));
      gain_ns += static_cast<double>(saved_since_ns(step.since));
    }
    Prediction made{.rank = own->rank,
                    .label = own->label,
                    .steps = steps.size(),
                    .all_steps = own->all_steps,
                    .first_step = steps.front().index,
                    .last_step = steps.back().index,
                    .kind = own->kind,
                    .is_stretch = own->is_stretch,
                    .measured_ns = median(durations_ns[0]),
                    .replayed_ns = median(durations_ns[1]),
                    .mean_ns = std::llround(all_ns / static_cast<double>(steps.size())),
                    .broken_cycles = graph_.broken_cycles(),
                    .joined_collectives = graph_.joined_collectives(place),
                    .lone_collectives = own->collectives.size() - graph_.joined_collectives(place)};
    count_links(*own, made);
    made.lacks_senders = static_cast<double>(graph_.blind_ns(place)) > kMostReplayError * all_ns;
    if (made.lacks_senders || std::abs(made.replay_error()) > kMostReplayError) return made;
    made.predicted_ns = median(durations_ns[2]);
    made.gain_ns = std::llround(gain_ns / static_cast<double>(steps.size()));
    if (rules.scenario == 0)
      made.limits = limits_of(later_changed, place, std::span(steps).subspan(rules.starts_idle ? 1 : 0));
    return made;
  }

 private:
  // Ranks that wait for each other keep one pace. Once they do not, the job has that of the slowest. A rank
  // must be a twentieth slower to stand in place of an earlier one.
  size_t place_to_show(const JobGraph::Rules& rules, const JobGraph::Run& changed) const {
    size_t shown = excerpts_.size();
    int64_t longest_ns = 0;
    for (size_t place = 0; place < excerpts_.size(); ++place) {
      const Excerpt& excerpt = excerpts_[place];
      if (excerpt.steps.empty() || excerpt.rank == rules.unawaited_rank) continue;
      if (rules.joins_ranks) return place;
      std::vector<int64_t> turns_ns;
      turns_ns.reserve(excerpt.steps.size());
      for (const Excerpt::Step& step : excerpt.steps)
        turns_ns.push_back(graph_.time_ns(changed, place, step.done) -
                           graph_.time_ns(changed, place, step.since));
      const int64_t turn_ns = median(std::move(turns_ns));
      if (shown != excerpts_.size() && turn_ns - turn_ns / 20 <= longest_ns) continue;
      shown = place;
      longest_ns = turn_ns;
    }
    return shown;
  }

  static void count_links(const Excerpt& excerpt, Prediction& made) {
    for (const Link& link : excerpt.links) {
      Prediction::LinkCount& count = made.links[index_of(link.type)];
      ++count.all;
      count.inferred += link.is_inferred ? 1 : 0;
      accumulate(count.unexplained_ns, link.unexplained_ns / std::ssize(excerpt.steps));
    }
  }

  std::vector<Prediction::Limit> limits_of(const JobGraph::Run& run, size_t own,
                                           std::span<const Excerpt::Step> steps) const {
    std::map<std::pair<size_t, uint32_t>, double> by_owner;
    const auto add = [&](size_t place, uint32_t link, double share) {
      const std::vector<Excerpt::Ingredient>& all = excerpts_[place].ingredients;
      for (auto at = std::ranges::lower_bound(all, link, {}, &Excerpt::Ingredient::link);
           at != all.end() && at->link == link; ++at)
        by_owner[{place, at->owner}] += share * static_cast<double>(at->time_ns);
    };
    for (size_t first = 0, last = 0; last < steps.size(); ++last) {
      if (last + 1 < steps.size() && steps[last + 1].since == steps[last].done) continue;
      graph_.walk_back(run, own, steps[last].done, steps[std::exchange(first, last + 1)].since, add);
    }
    std::map<std::pair<std::string, std::string>, double> by_name;
    for (const auto& [of, time_ns] : by_owner) by_name[excerpts_[of.first].owners[of.second]] += time_ns;
    std::vector<Prediction::Limit> limits;
    for (const auto& [owner, time_ns] : by_name) {
      if (const int64_t mean_ns = std::llround(time_ns / static_cast<double>(steps.size())); mean_ns > 0)
        limits.push_back({owner.first, owner.second, mean_ns});
    }
    std::ranges::stable_sort(limits, std::greater(), &Prediction::Limit::time_ns);
    return limits;
  }

  std::span<const Excerpt> excerpts_;
  JobGraph graph_;
  JobGraph::Run plain_;
  std::optional<JobGraph::Run> plain_from_idle_;  // where there is a backlog
};

}  // namespace

std::vector<Prediction> predict(std::span<const Excerpt> excerpts, std::span<const RankFacts> ranks,
                                std::span<const Scenario> scenarios, std::optional<int32_t> straggler) {
  const bool wants_straggler = !straggler && std::ranges::any_of(scenarios, [](const Scenario& one) {
    return removes(one, Change::Of::straggler);
  });
  if (const auto found = wants_straggler && ranks.size() > 1 ? analyse_ranks(ranks).straggler : std::nullopt)
    straggler = found->rank;
  const std::vector<Change> idle = idle_changes(excerpts, scenarios[0], straggler.has_value());
  std::vector<RankCollectives> collectives = collectives_to_match(ranks);
  const bool is_sample = std::ranges::any_of(
      ranks, [](const RankFacts& rank) { return rank.sampled_from > 0 || rank.collectives.is_thinned; });
  for (RankCollectives& rank : collectives) {
    const auto own = std::ranges::lower_bound(excerpts, rank.rank, {}, &Excerpt::rank);
    if (is_sample && own != excerpts.end() && own->rank == rank.rank) rank = own->to_match.value_or(rank);
  }
  const Predictor predictor(excerpts, collectives);
  std::vector<Prediction> predictions;
  predictions.reserve(scenarios.size());
  for (const Scenario& scenario : scenarios) {
    predictions.push_back(
        predictor.predict({predictions.size(), !removes(scenario, Change::Of::communication),
                           removes(scenario, Change::Of::straggler) ? straggler : std::nullopt}));
  }
  predictions[0].idle_changes = idle;
  return predictions;
}

}  // namespace opscope
