#include "analysis/stacks/causes.hpp"

#include "analysis/findings/slow_steps.hpp"
#include "analysis/stacks/host_looks.hpp"
#include "analysis/stacks/usage_findings.hpp"

namespace opscope {
namespace {

// A source is given only if its function has this share of the time in question.
constexpr double kLeastSourceShare = 0.3;

template <typename Evidence>
Finding* finding_of(std::vector<Finding>& found) {
  const auto at = std::ranges::find_if(
      found, [](const Finding& one) { return std::holds_alternative<Evidence>(one.evidence); });
  return at != found.end() ? &*at : nullptr;
}

// Dynamo compiles the rest of a function, after a break in its graph, under a name of its own.
std::string without_resumption(std::string name) {
  constexpr std::string_view kPrefix = "torch_dynamo_resume_in_";
  for (size_t at = 0; (at = name.find(kPrefix)) != std::string::npos;) {
    name.erase(0, at + kPrefix.size());
    name.resize(std::min(name.rfind("_at_"), name.size()));
  }
  return name;
}

class SourceFinder {
 public:
  using Seen = SampledTurns::Seen;

  SourceFinder(std::span<const JudgedRank> ranks, size_t place, const SampledTurns& turns,
               const SteadySteps& steps)
      : ranks_(ranks), place_(place), turns_(turns), steps_(steps) {}

  void explain(Finding& finding) const {
    if (!finding.blame)
      finding.blame = std::visit([&](auto& evidence) { return blame_for(evidence); }, finding.evidence);
  }

 private:
  template <typename Holds>
  std::optional<Blame> while_step_thread(Holds holds) const {
    return turns_.blame(
        [&](const Seen& seen) {
          return seen.moment.role == ThreadRole::steps && holds(seen) ? seen.moment.duration_ns : 0;
        },
        kLeastSourceShare);
  }

  template <typename Other>
  std::optional<Blame> blame_for(Other& /*evidence*/) const {
    return std::nullopt;
  }

  std::optional<Blame> blame_for(InputBound& input) const {
    double waits_ns = 0;
    turns_.for_each([&](const Seen& seen) {
      if (seen.moment.role == ThreadRole::steps && seen.moment.doing == Doing::input)
        waits_ns += static_cast<double>(seen.moment.duration_ns) * (is_waiting(seen.moment.state) ? 1 : -1);
    });
    if (waits_ns > 0) {
      // A worker that passes its batch on is not making one.
      const auto in_workers = [](const Seen& seen) {
        const bool counts = seen.moment.role != ThreadRole::steps && seen.traits.in_loader &&
                            seen.moment.state != ThreadState::gil;
        return counts ? seen.moment.duration_ns : 0;
      };
      std::optional<Blame> blame = turns_.blame(in_workers, kLeastSourceShare, {});
      input.is_in_workers = blame.has_value();
      if (blame) return blame;
    }
    return while_step_thread([](const Seen& seen) { return seen.moment.doing == Doing::input; });
  }

  // Its cost has none of the time between steps.
  std::optional<Blame> blame_for(LaunchBound& /*launch*/) const {
    return turns_.blame(
        [&](const Seen& seen) {
          const bool counts = seen.moment.role == ThreadRole::steps && seen.moment.doing < Doing::sync &&
                              !steps_.slow.contains(&seen.turn) &&
                              seen.moment.time_ns >= seen.turn.host_start_ns;
          return counts ? seen.moment.exposed_ns : 0;
        },
        kLeastSourceShare);
  }

  std::optional<Blame> blame_for(HostSync& /*sync*/) const {
    return while_step_thread([](const Seen& seen) { return seen.moment.doing == Doing::sync; });
  }

  std::optional<Blame> blame_for(SlowCopies& /*copies*/) const {
    return while_step_thread([](const Seen& seen) { return seen.moment.is_copying; });
  }

  static bool is_communicating(const Seen& seen) {
    return seen.moment.doing == Doing::communication ||
           (seen.moment.is_beside_collective && seen.moment.state == ThreadState::lock);
  }

  std::optional<Blame> blame_for(ExposedCommunication& /*talk*/) const {
    return while_step_thread(is_communicating);
  }

  std::optional<Blame> blame_for(Recompilation& again) const {
    const StackSymptoms& symptoms = turns_.symptoms();
    const auto most = std::ranges::max_element(symptoms.compile_ns, {}, [](const auto& entry) {
      return std::pair(!entry.first.second.empty(), entry.second);
    });
    if (most != symptoms.compile_ns.end()) {
      Source source = most->first.first;
      if (const auto hash = symptoms.file_hashes.find(source.file); hash != symptoms.file_hashes.end())
        source.file_hash = hash->second;
      again.guard = most->first.second;
      again.function = source.function = without_resumption(source.function);
      if (owner_of(source.file, source.function) == CodeOwner::own) return Blame{source, most->second};
    }
    return while_step_thread([](const Seen& seen) { return seen.moment.doing == Doing::compile; });
  }

  // What the slow steps have more of than the others.
  std::optional<Blame> blame_for(SlowStep& slow) const {
    const auto slow_count = std::ssize(steps_.slow), other_count = std::ssize(turns_.turns()) - slow_count;
    const auto time_of = [&](const Seen& seen) {
      // A collection falls on whichever line happens to allocate.
      const bool is_by_chance = seen.moment.doing == Doing::collection && slow.count < 3;
      return seen.moment.role == ThreadRole::steps && seen.moment.doing != Doing::compile && !is_by_chance
                 ? seen.moment.duration_ns
                 : 0;
    };
    constexpr double kUsualShare = 0.05;
    const NodeTimes usual_times =
        turns_.times([&](const Seen& seen) { return steps_.slow.contains(&seen.turn) ? 0 : time_of(seen); });
    UsualCode usual = turns_.blamer().usual_in(usual_times, kUsualShare);
    // An evaluation may have most of the model's work under it, and is not the training loop for that.
    const UsualCode seen_at_all = turns_.blamer().usual_in(usual_times, 0);
    for (const uint32_t function : turns_.loop().functions) {
      if (seen_at_all.functions.contains(function) ||
          turns_.symptoms().tree.places[function].source.function == "<module>")
        usual.functions.insert(function);
    }
    usual.lines.clear();
    const double each =
        static_cast<double>(slow_count) / static_cast<double>(std::max<ptrdiff_t>(other_count, 1));
    std::optional<Blame> blame = turns_.blame(
        [&](const Seen& seen) {
          return steps_.slow.contains(&seen.turn)
                     ? time_of(seen)
                     : static_cast<int64_t>(-each * static_cast<double>(time_of(seen)));
        },
        0.5, usual);
    // Where the usual work only took longer, the line that it is under is not to blame.
    const bool is_usual_work =
        blame && blame->is_model_work && usual.has(turns_.symptoms().tree, blame->source);
    const bool is_minor = blame && blame->time_ns < (slow.slowest.duration_ns - slow.typical.duration_ns) / 3;
    return is_usual_work || is_minor ? std::nullopt : blame;
  }

  // What it has more of in a step than another rank.
  std::optional<Blame> blame_for(RanksResult::Straggler& late) const {
    if (InputBound input; late.part == Part::data) return blame_for(input);
    const JudgedRank& peer = ranks_[place_ > 0 ? place_ - 1 : ranks_.size() - 1];
    if (peer.turns.empty() || turns_.turns().empty()) return std::nullopt;
    const auto own_work = [](const SampledTurns& of) {
      return of.times([&](const Seen& seen) {
        return seen.moment.role == ThreadRole::steps && !is_communicating(seen)
                   ? seen.moment.duration_ns / std::ssize(of.turns())
                   : 0;
      });
    };
    NodeTimes more_ns = own_work(turns_);
    StackTree both = turns_.symptoms().tree;
    const std::vector<uint32_t> nodes = both.absorb(peer.symptoms.stacks.tree);
    for (const auto& [node, time_ns] : own_work(SampledTurns(peer.turns, peer.symptoms.stacks)))
      more_ns[nodes[node]] = std::max(more_ns[nodes[node]] - time_ns, -kTimeLimitNs);
    std::optional<Blame> blame = Blamer(both).blame(more_ns, turns_.loop());
    const auto mean_ns = static_cast<int64_t>(late.share() * static_cast<double>(late.late_ns));
    return blame && blame->time_ns >= mean_ns / 2 ? blame : std::nullopt;
  }

  std::span<const JudgedRank> ranks_;
  size_t place_;
  const SampledTurns& turns_;
  const SteadySteps& steps_;
};

// An evaluation lies between two steps, and so does a checkpoint where the program marks its steps.
void add_stalls_between_steps(std::span<const JudgedRank> ranks, size_t place, const SampledTurns& turns,
                              std::vector<Finding>& found) {
  // A healthy job evaluates too.
  constexpr int64_t kEvaluationOneIn = 4;
  const JudgedRank& rank = ranks[place];
  if (!rank.symptoms.stacks.is_sampled) return;
  std::optional<Finding> stalls =
      find_slow_steps(turns_of(rank.facts.steps.rows), rank.choice, finding_of<InputBound>(found) != nullptr);
  Finding* const within = finding_of<SlowStep>(found);
  if (!stalls || !stalls->every_steps || (within != nullptr && within->cost_ns >= stalls->cost_ns / 2))
    return;
  const SteadySteps steps = steady_steps_of(rank, turns, &*stalls);
  SourceFinder(ranks, place, turns, steps).explain(*stalls);
  if (!stalls->blame ||
      (stalls->blame->is_model_work && stalls->cost_ns < stalls->whole_ns / kEvaluationOneIn))
    return;
  stalls->rank = rank.facts.collectives.rank;
  std::get<SlowStep>(stalls->evidence).counts_time_before = true;
  (within != nullptr ? *within : found.emplace_back()) = std::move(*stalls);
}

// Of the slow steps' time, that in which their thread could have run and had no core.
int64_t starved_ns_in_slow_steps(const SampledTurns& turns, const SteadySteps& steps) {
  double starved_ns = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    const StackMoment& moment = seen.moment;
    if (moment.role == ThreadRole::steps && steps.slow.contains(&seen.turn))
      starved_ns += static_cast<double>((is_waiting(moment.state) ? 0 : moment.duration_ns) - moment.cpu_ns);
  });
  return static_cast<int64_t>(std::clamp(starved_ns, 0.0, 1e18));
}

// A machine that is busy for a moment is no fault of the job's, unless it stalls it.
void judge_load(const SampledTurns& turns, const SteadySteps& steps, std::vector<Finding>& found) {
  constexpr int64_t kStallNs = 1'000'000'000;
  Finding* const finding = finding_of<SlowStep>(found);
  if (finding == nullptr || finding->every_steps || !turns.symptoms().is_sampled) return;
  SlowStep& slow = std::get<SlowStep>(finding->evidence);
  const int64_t starved_ns = starved_ns_in_slow_steps(turns, steps);
  const bool is_work = finding->blame && finding->blame->time_ns / 2 >= finding->cost_ns / 3 &&
                       starved_ns < finding->cost_ns / 4 * 3;
  if (is_work || starved_ns < finding->cost_ns / 3 * 2) return;
  slow.had_no_core = true;
  finding->blame.reset();
  if (slow.slowest.duration_ns - slow.typical.duration_ns < kStallNs)
    found.erase(found.begin() + (finding - found.data()));
}

}  // namespace

bool have_one_source(const Finding* one, const Finding* other) {
  return one != nullptr && other != nullptr && one->blame && other->blame &&
         one->blame->source.function == other->blame->source.function &&
         one->blame->source.file == other->blame->source.file;
}

void drop_repeats(std::vector<Finding>& found) {
  std::set<const Finding*> repeats;
  const Finding* const drift = finding_of<StepDrift>(found);
  Finding* const launch = finding_of<LaunchBound>(found);
  for (const Finding* host :
       {finding_of<HostCode>(found), finding_of<HostWait>(found), finding_of<CpuStarved>(found)}) {
    if (host == nullptr) continue;
    if (have_one_source(drift, host) && drift->cost_ns >= host->cost_ns / 2) repeats.insert(host);
    if (launch == nullptr || launch->among != Finding::Among::all) continue;
    launch->cost_ns -= std::min(launch->cost_ns, host->cost_ns);
    if (launch->cost_ns < std::get<LaunchBound>(launch->evidence).least_cost_ns) repeats.insert(launch);
  }
  if (const Finding* slow = finding_of<SlowStep>(found); have_one_source(drift, slow) && !slow->every_steps)
    repeats.insert(slow);
  std::vector<Finding> kept;
  for (Finding& finding : found) {
    if (!repeats.contains(&finding)) kept.push_back(std::move(finding));
  }
  found = std::move(kept);
}

void find_causes_in_code(std::span<const JudgedRank> ranks, size_t place, std::vector<Finding>& found) {
  const JudgedRank& rank = ranks[place];
  const SampledTurns turns(rank.turns, rank.symptoms.stacks);
  add_stalls_between_steps(ranks, place, turns, found);
  const SteadySteps steps = steady_steps_of(rank, turns, finding_of<SlowStep>(found));
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) found.emplace_back(std::move(*finding)).rank = rank.facts.collectives.rank;
  };
  for (Finding& finding : find_faults_on_host(ranks, place, turns, steps, finding_of<SlowStep>(found)))
    add(std::move(finding));
  if (!rank.turns.empty()) {
    std::optional<Finding> resident = find_resident_growth(turns, rank.choice);
    if (Finding* const known = finding_of<MemoryGrowth>(found); known == nullptr) {
      add(std::move(resident));
    } else if (resident && std::get<MemoryGrowth>(known->evidence).device == Allocation::kHost) {
      known->blame = resident->blame;
    }
  }
  const SourceFinder finder(ranks, place, turns, steps);
  for (Finding& finding : found) finder.explain(finding);
  judge_load(turns, steps, found);
  drop_repeats(found);
}

}  // namespace opscope
