#include "analysis/predict/gains.hpp"

#include <cmath>

#include "analysis/predict/whatif.hpp"

namespace opscope {
namespace {

class Cure {
 public:
  Cure(const Finding& finding, std::span<const Symptoms> symptoms) : finding_(finding), symptoms_(symptoms) {}

  Scenario operator()(const InputBound& /*input*/) const { return {{Change::Of::input}}; }
  Scenario operator()(const HostSync& /*sync*/) const { return {{Change::Of::sync}}; }
  Scenario operator()(const ExposedCommunication& /*talk*/) const { return {{Change::Of::communication}}; }
  Scenario operator()(const RanksResult::Straggler& /*late*/) const { return {{Change::Of::straggler}}; }
  Scenario operator()(const Recompilation& /*again*/) const { return {{Change::Of::compile}}; }
  Scenario operator()(const SlowCopies& copies) const { return {{Change::Of::name, copies.name}}; }
  Scenario operator()(const Unfused& /*kernels*/) const { return {{.of = Change::Of::fusing, .factor = 1}}; }
  // No replay takes its part out of the backward pass.
  Scenario operator()(const HostCode& code) const {
    return code.backward_ns > 0 ? Scenario() : without_source();
  }
  Scenario operator()(const HostWait& /*wait*/) const { return without_source(); }
  Scenario operator()(const SlowStep& /*slow*/) const { return without_source(); }
  Scenario operator()(const StepDrift& /*drift*/) const { return without_source(); }

  Scenario operator()(const LaunchBound& launch) const {
    return launch.in_long_waits && finding_.blame ? without_source() : Scenario{{Change::Of::launch}};
  }

  Scenario operator()(const SlowProducts& slow) const {
    Scenario scenario;
    for (const SlowProducts::Product& product : slow.products) {
      scenario.push_back({Change::Of::product, product.name,
                          1 - static_cast<double>(product.saved_ns) / static_cast<double>(product.time_ns),
                          product.shape});
    }
    return scenario;
  }

  template <typename Other>
  Scenario operator()(const Other& /*evidence*/) const {
    return {};
  }

 private:
  Scenario without_source() const {
    Change change{Change::Of::stacks};
    for (const auto& [place, nodes] : finding_.nodes_of_ranks) {
      const std::vector<uint32_t> shared = change.tree.absorb(symptoms_[place].stacks.tree);
      for (const uint32_t node : nodes) change.nodes.push_back(shared[node]);
    }
    std::ranges::sort(change.nodes);
    change.nodes.erase(std::unique(change.nodes.begin(), change.nodes.end()), change.nodes.end());
    return change.nodes.empty() ? Scenario() : Scenario{std::move(change)};
  }

  const Finding& finding_;
  std::span<const Symptoms> symptoms_;
};

// Its cost lies in some steps only, so some of the steps do not stand for the rest.
bool is_uneven(const Finding& finding) {
  if (const auto* late = std::get_if<RanksResult::Straggler>(&finding.evidence))
    return late->spell.has_value();
  return finding.since || finding.id() == "slow-step" || finding.id() == "recompilation" ||
         finding.id() == "step-drift";
}

void take_gain(Finding& finding, const Prediction& made) {
  const bool is_partial = made.steps < made.all_steps || made.kind != Excerpt::Kind::any;
  const bool misses_it =
      is_uneven(finding) || finding.every_steps.value_or(0) * 4 > static_cast<int64_t>(made.steps);
  const bool is_elsewhere = finding.among == Finding::Among::light && made.kind == Excerpt::Kind::opening;
  if (!made.gain_ns || (is_partial && misses_it) || is_elsewhere) return;
  // Its source also runs in the steps that are as they should be; or other steps were replayed than were
  // judged.
  const bool is_capped =
      is_uneven(finding) || (finding.among != Finding::Among::all && made.kind == Excerpt::Kind::detailed);
  const auto* const launch = std::get_if<LaunchBound>(&finding.evidence);
  // The replay's gain is spread over the steps before the fault began, too.
  const double scale =
      finding.since ? static_cast<double>(made.steps) / static_cast<double>(finding.steps) : 1;
  const int64_t gain_ns = std::llround(scale * static_cast<double>(*made.gain_ns));
  finding.gain_ns =
      std::clamp<int64_t>(gain_ns - (launch != nullptr ? launch->recording_ns : 0), 0,
                          is_capped ? finding.cost_ns / static_cast<int64_t>(finding.steps) : INT64_MAX);
}

// Empty unless all the cures are usual ones.
std::vector<Excerpt> only_for(std::span<const Scenario> cures, std::vector<Excerpt> prepared) {
  std::vector<size_t> places;
  for (const Scenario& cure : cures) {
    const auto usual =
        std::ranges::find(usual_cures(), cure[0].of, [](const Scenario& one) { return one[0].of; });
    if (usual == usual_cures().end()) return {};
    places.push_back(static_cast<size_t>(usual - usual_cures().begin()));
  }
  for (Excerpt& excerpt : prepared) {
    if (excerpt.lengths_ns.empty()) continue;
    const std::vector<std::vector<int64_t>> all_ns = std::exchange(excerpt.lengths_ns, {});
    for (const size_t place : places) excerpt.lengths_ns.push_back(all_ns[place]);
  }
  return prepared;
}

}  // namespace

std::span<const Scenario> usual_cures() {
  using enum Change::Of;
  static const std::vector<Scenario> kCures{
      {{input}}, {{launch}}, {{sync}}, {{communication}}, {{straggler}}};
  return kCures;
}

void add_gains(std::span<Finding> findings, std::span<const RankFacts> ranks,
               std::span<const Symptoms> symptoms, std::vector<Excerpt> prepared,
               const TakeExcerpts& take_excerpts) {
  // Cures that need detailed steps have a replay of their own.
  std::array<std::vector<Scenario>, 2> scenarios;
  std::array<std::vector<Finding*>, 2> curable;
  std::optional<int32_t> straggler;
  for (Finding& finding : findings) {
    if (const auto* late = std::get_if<RanksResult::Straggler>(&finding.evidence)) straggler = late->rank;
    const auto rank = std::ranges::find(
        ranks, finding.rank, [](const RankFacts& own) { return std::optional(own.collectives.rank); });
    if (rank == ranks.end() || finding.steps == 0 || finding.among == Finding::Among::opening) continue;
    const Symptoms& own = symptoms[static_cast<size_t>(rank - ranks.begin())];
    Scenario cure = std::visit(Cure(finding, symptoms), finding.evidence);
    if (cure.empty()) continue;
    const size_t replay = own.choice.is_sampled && needs_detail(cure, rank->steps.has_device) ? 1 : 0;
    scenarios[replay].push_back(std::move(cure));
    curable[replay].push_back(&finding);
  }
  for (const size_t replay : {0, 1}) {
    if (scenarios[replay].empty()) continue;
    std::vector<Excerpt> excerpts = only_for(scenarios[replay], std::exchange(prepared, {}));
    if (excerpts.empty()) excerpts = take_excerpts(scenarios[replay]);
    const std::vector<Prediction> predictions = predict(excerpts, ranks, scenarios[replay], straggler);
    for (size_t at = 0; at < predictions.size(); ++at) take_gain(*curable[replay][at], predictions[at]);
  }
}

}  // namespace opscope
