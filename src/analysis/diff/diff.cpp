#include "analysis/diff/diff.hpp"

#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "analysis/diff/confidence.hpp"

namespace opscope {
namespace {

using Outcome = DiffResult::Outcome;
using Basis = DiffResult::Basis;
using Labels = std::vector<const RunProfile::Label*>;  // one side's, from each run that has the label

// The chance that a step's interval misses, and that any of all the other rows' does.
constexpr double kStepChance = 0.05, kRowsChance = 0.01;
constexpr double kLeastOfStep = 0.002;

struct Samples {
  std::vector<double> times_ns;
  double count = 0;
  bool is_there = false;
};

Samples samples_of(const Labels& labels, const StepProfile::Key& key, bool by_runs) {
  Samples samples;
  for (const RunProfile::Label* label : labels) {
    const auto row = label->rows.find(key);
    if (row == label->rows.end()) {
      samples.times_ns.resize(samples.times_ns.size() + (by_runs ? 1 : label->batches));
      continue;
    }
    samples.is_there = true;
    samples.count += row->second.count / static_cast<double>(labels.size());
    if (by_runs) {
      // A stall that every run has is no noise, so nothing is trimmed within a run.
      const std::vector<double>& batches_ns = row->second.batches_ns;
      samples.times_ns.push_back(std::accumulate(batches_ns.begin(), batches_ns.end(), 0.0) /
                                 static_cast<double>(batches_ns.size()));
    } else {
      samples.times_ns = row->second.batches_ns;
    }
  }
  return samples;
}

// Where each side has just one label, they are compared whatever they are called.
std::map<std::string, std::array<Labels, 2>> match_labels(
    const std::array<std::span<const RunProfile>, 2>& sides) {
  std::map<std::string, std::array<Labels, 2>> labels;
  for (const size_t side : {0, 1}) {
    for (const RunProfile& run : sides[side]) {
      for (const auto& [name, label] : run.labels) labels[name][side].push_back(&label);
    }
  }
  if (labels.size() != 2) return labels;
  auto& first = labels.begin()->second;
  auto& last = labels.rbegin()->second;
  for (const size_t side : {0, 1}) {
    if (first[side].empty() && last[1 - side].empty()) {
      first[side] = last[side];
      labels.erase(std::prev(labels.end()));
      break;
    }
  }
  return labels;
}

// The share of a run's periodic stalls that the other run may have too, though it shows no period: it is too
// short, or has stalls of their size.
double share_of_stalls_in_doubt(const RunProfile::Label& own, const RunProfile::Label& other) {
  if (own.series.empty()) return 0;
  const double least_ns = std::ranges::min(own.series, {}, &RunProfile::Series::size_ns).size_ns / 4;
  double strays_ns = 0, strays = 0;
  for (const int64_t stray_ns : other.strays_ns) {
    if (static_cast<double>(stray_ns) < least_ns) continue;
    strays_ns += static_cast<double>(stray_ns);
    ++strays;
  }
  const auto steps = static_cast<double>(other.steps);
  // The run may have ended just before the next.
  double doubt_ns =
      strays > 0 ? (strays_ns / static_cast<double>(other.ranks) + strays_ns / strays) / steps : 0;
  double all_ns = 0;
  for (const RunProfile::Series& series : own.series) {
    all_ns += series.time_ns;
    doubt_ns += series.period > steps ? series.time_ns : 0;
  }
  return std::min(doubt_ns / all_ns, 1.0);
}

class LabelComparison {
 public:
  LabelComparison(std::string label, const std::array<Labels, 2>& sides, bool are_paired, bool can_judge)
      : label_(std::move(label)), sides_(sides) {
    const auto has_enough = [](const Labels& side) { return side[0]->steps >= DiffResult::kLeastSteps; };
    basis_ = !can_judge                                                                ? Basis::nothing
             : are_paired && sides[0].size() == sides[1].size() && sides[0].size() > 1 ? Basis::pairs
             : sides[0].size() + sides[1].size() > 2                                   ? Basis::runs
             : std::ranges::all_of(sides, has_enough)                                  ? Basis::steps
                                                                                       : Basis::nothing;
    for (const size_t side : {0, 1})
      doubts_[side] = share_of_stalls_in_doubt(*sides[side][0], *sides[1 - side][0]);
  }

  Basis basis() const { return basis_; }
  Samples samples(size_t side, const StepProfile::Key& key) const {
    return samples_of(sides_[side], key, sides_[0].size() + sides_[1].size() > 2);
  }

  void describe(size_t side, DiffResult::Side& into) const {
    into.steps_ns = samples(side, kStepKey).times_ns;
    std::vector<double> means_ns;
    for (const RunProfile::Label* label : sides_[side]) {
      const std::vector<double>& batches_ns = label->rows.at(kStepKey).batches_ns;
      means_ns.push_back(std::accumulate(batches_ns.begin(), batches_ns.end(), 0.0) /
                         static_cast<double>(batches_ns.size()));
    }
    into.untrimmed_ns = trimmed_mean(means_ns);
    into.has_periodic_stalls = !sides_[side][0]->series.empty();
  }

  // A row's share of the chance of a false alarm is its share of the time, so small rows do not blunt large
  // ones.
  std::vector<DiffResult::Row> rows(double share_of_chance) const {
    std::set<StepProfile::Key> keys;
    for (const Labels& side : sides_) {
      for (const RunProfile::Label* label : side) {
        for (const auto& entry : label->rows) keys.insert(entry.first);
      }
    }
    double all_ns = 0;
    for (const StepProfile::Key& key : keys)
      all_ns += key != kStepKey
                    ? trimmed_mean(samples(0, key).times_ns) + trimmed_mean(samples(1, key).times_ns)
                    : 0;
    const Drift drift = basis_ == Basis::steps ? drift_of(keys) : Drift();
    std::vector<DiffResult::Row> all;
    for (const StepProfile::Key& key : keys) {
      const Samples base = samples(0, key);
      const Samples other = samples(1, key);
      DiffResult::Row row{label_,     key,        trimmed_mean(base.times_ns), trimmed_mean(other.times_ns),
                          base.count, other.count};
      if (key != kStepKey && row.base_ns + row.new_ns == 0) continue;
      const bool is_sampled = std::get<Category>(key) == Category::function;
      if (is_sampled && !(sides_[0][0]->is_sampled && sides_[1][0]->is_sampled)) continue;
      const double chance = key == kStepKey ? kStepChance : kRowsChance * (row.base_ns + row.new_ns) / all_ns;
      if (basis_ != Basis::nothing) {
        row.margin_ns =
            (basis_ == Basis::pairs ? uncertainty_paired : uncertainty_apart)(base.times_ns, other.times_ns)
                .margin(chance * share_of_chance);
        if (basis_ == Basis::steps)
          row.margin_ns = with_stalls(*row.margin_ns, key, chance * share_of_chance) + drift.in(row);
        if (is_sampled) row.margin_ns = std::max(*row.margin_ns, sampling_margin_ns(row));
        row.outcome = outcome_of(row, all.empty() ? row.base_ns : all.front().base_ns);
      }
      // A function that no sample met may well have run.
      if (!is_sampled && (!base.is_there || !other.is_there))
        row.outcome = base.is_there ? Outcome::removed : Outcome::added;
      all.push_back(std::move(row));
    }
    std::stable_sort(all.begin() + 1, all.end(), [](const auto& a, const auto& b) {
      return std::abs(a.change_ns()) > std::abs(b.change_ns());
    });
    return all;
  }

 private:
  // What the machine's own speed may have changed between two runs.
  struct Drift {
    double time_ns = 0;
    double operators_ns = 1;  // that it is a part of

    double in(const DiffResult::Row& row) const {
      return time_ns * std::min(row.base_ns / operators_ns, 1.0);
    }
  };

  // A machine that is slower for a whole run slows most operators alike. So may a real change, so no more is
  // put down to the machine than the step is seen to vary within a run.
  Drift drift_of(const std::set<StepProfile::Key>& keys) const {
    constexpr size_t kLeastOperators = 5;
    std::vector<double> changes;
    double operators_ns = 0, change_ns = 0, range_ns = 0;
    for (const StepProfile::Key& key : keys) {
      if (std::get<Category>(key) != Category::op || std::get<2>(key) != "op") continue;
      const double base_ns = trimmed_mean(samples(0, key).times_ns);
      const double new_ns = trimmed_mean(samples(1, key).times_ns);
      if (base_ns <= 0 || new_ns <= 0) continue;
      changes.push_back(new_ns / base_ns - 1);
      operators_ns += base_ns;
      change_ns += new_ns - base_ns;
    }
    if (changes.size() < kLeastOperators) return {};
    std::ranges::sort(changes);
    const double usual_ns = changes[changes.size() / 2] * operators_ns;
    if (usual_ns * change_ns <= 0) return {};
    for (const size_t side : {0, 1}) {
      const auto [least_ns, most_ns] = std::ranges::minmax(samples(side, kStepKey).times_ns);
      range_ns = std::max(range_ns, most_ns - least_ns);
    }
    return {std::min({std::abs(usual_ns), std::abs(change_ns), range_ns}), operators_ns};
  }

  // Periodic stalls vary too. Several runs show that by themselves, but the batches of one do not.
  double with_stalls(double margin_ns, const StepProfile::Key& key, double chance) const {
    double doubt_ns = 0;
    for (const size_t side : {0, 1}) {
      const auto found = sides_[side][0]->rows.find(key);
      if (found == sides_[side][0]->rows.end()) continue;
      const RunProfile::Row& row = found->second;
      double own_ns = 0;
      for (const Uncertainty& error : row.stall_errors) own_ns += error.margin(chance);
      // However much a few stalls differ, they are longer than none.
      if (sides_[1 - side][0]->series.empty() && row.surest_stalls_ns > 0)
        own_ns = std::min(own_ns, row.stalls_ns - row.surest_stalls_ns / 2);
      margin_ns = std::hypot(margin_ns, own_ns);
      doubt_ns = std::max(doubt_ns, doubts_[side] * std::abs(row.stalls_ns));
    }
    return margin_ns + doubt_ns;
  }

  // Batches with few samples may agree by chance, so the margin is never less than that of counting them.
  double sampling_margin_ns(const DiffResult::Row& row) const {
    const double sample_ns = (row.base_ns + row.new_ns) / (row.base_count + row.new_count);
    double variance = 0;
    for (const auto& [side, count] : {std::pair(0, row.base_count), {1, row.new_count}}) {
      const auto steps = static_cast<double>(sides_[side][0]->steps * sides_[side].size());
      variance += (count + 2 / steps) / steps;
    }
    return 3 * sample_ns * std::sqrt(variance);
  }

  static Outcome outcome_of(const DiffResult::Row& row, double step_ns) {
    const double size_ns = std::abs(row.change_ns());
    if (size_ns - *row.margin_ns <= DiffResult::kLeastChange * row.base_ns ||
        size_ns < kLeastOfStep * step_ns)
      return Outcome::same;
    return row.change_ns() > 0 ? Outcome::slower : Outcome::faster;
  }

  std::string label_;
  const std::array<Labels, 2>& sides_;
  Basis basis_;
  std::array<double, 2> doubts_{};
};

Category category_of(const DiffResult::Row& row) { return std::get<Category>(row.key); }

double shared_share(const std::vector<DiffResult::Row>& rows) {
  std::array<double, 2> all_ns{}, shared_ns{};
  for (const DiffResult::Row& row : rows) {
    // Any two programs on a device make the same calls to its runtime.
    if (category_of(row) < Category::op || category_of(row) == Category::function ||
        std::get<2>(row.key) == "runtime")
      continue;
    const bool is_shared = row.outcome != Outcome::added && row.outcome != Outcome::removed;
    all_ns = {all_ns[0] + row.base_ns, all_ns[1] + row.new_ns};
    if (is_shared) shared_ns = {shared_ns[0] + row.base_ns, shared_ns[1] + row.new_ns};
  }
  // One side may be mostly new work and still be the other's program.
  if (all_ns[0] == 0 || all_ns[1] == 0) return all_ns[0] == all_ns[1] ? 1 : 0;
  return std::max(shared_ns[0] / all_ns[0], shared_ns[1] / all_ns[1]);
}

bool is_on_device(const DiffResult::Row& row) {
  const auto& [category, name, kind] = row.key;
  if (category == Category::part)
    return std::ranges::any_of(
        std::array{Part::compute, Part::communication, Part::memory},
        [&row](Part part) { return std::get<1>(row.key) == kPartNames[index_of(part)]; });
  return category == Category::task || (category == Category::layer && kind == "device");
}

// The rows of the headline's label that have a tenth of its change. A slower kernel makes the host's wait for
// it longer too, so rows count only on the side, host or device, whose parts of the step changed.
std::vector<size_t> suspects_of(const DiffResult& result) {
  constexpr double kLeastOfChange = 0.1;
  const DiffResult::Row& step = result.rows[result.headline];
  std::vector<size_t> suspects;
  double device_share = 0;
  bool has_tasks = false;
  for (size_t at = result.headline + 1;
       at < result.rows.size() && result.rows[at].label == step.label && result.rows[at].rank == step.rank;
       ++at) {
    const DiffResult::Row& row = result.rows[at];
    const double share = row.change_ns() / step.change_ns();
    has_tasks = has_tasks || category_of(row) == Category::task;
    if (category_of(row) == Category::part && is_on_device(row)) device_share += share;
    if (share >= kLeastOfChange) suspects.push_back(at);
  }
  if (!has_tasks || !result.has_steps) return suspects;
  std::erase_if(suspects, [&](size_t at) {
    return (is_on_device(result.rows[at]) ? device_share : 1 - device_share) < kLeastOfChange;
  });
  return suspects;
}

void find_causes(DiffResult& result) {
  constexpr size_t kMostCauses = 5;
  const DiffResult::Row& step = result.rows[result.headline];
  if (step.outcome != Outcome::slower && step.outcome != Outcome::faster) return;
  const auto is_sure = [&](size_t at) { return result.rows[at].outcome != Outcome::same; };
  const auto is_part = [&](size_t at) { return category_of(result.rows[at]) == Category::part; };
  std::vector<size_t>& causes = result.causes = suspects_of(result);
  // Where the names that surely changed leave most of the change unexplained, the others are given too.
  std::map<Category, double> explained;
  for (const size_t at : causes) {
    if (is_sure(at) && !is_part(at))
      explained[category_of(result.rows[at])] += result.rows[at].change_ns() / step.change_ns();
  }
  if (std::ranges::any_of(explained, [](const auto& entry) { return entry.second >= 0.5; }))
    std::erase_if(causes, std::not_fn(is_sure));
  // A name says more than a part of the step does.
  std::ranges::stable_sort(causes, {}, [&](size_t at) { return std::pair(is_part(at), !is_sure(at)); });
  causes.resize(std::min(causes.size(), kMostCauses));
  result.causes_are_sure = std::ranges::all_of(causes, is_sure);
}

bool fails_gate(const DiffResult::Row& step, const DiffOptions& options) {
  return options.fail_above && step.margin_ns &&
         step.change_ns() - *step.margin_ns > *options.fail_above * step.base_ns;
}

// Makes the worst rank the headline, if it fails the gate or is slower, and the mean of the ranks is not. All
// ranks together have the chance of a false alarm that the mean has.
void compare_ranks(const std::array<std::span<const RunProfile>, 2>& runs, const DiffOptions& options,
                   DiffResult& result) {
  std::map<std::pair<int32_t, std::string>, std::array<Labels, 2>> all;
  for (const size_t side : {0, 1}) {
    for (const RunProfile& run : runs[side]) {
      for (const auto& [rank, labels] : run.ranks) {
        for (const auto& [name, label] : labels) all[{rank, name}][side].push_back(&label);
      }
    }
  }
  std::erase_if(all, [](const auto& entry) { return entry.second[0].empty() || entry.second[1].empty(); });
  const bool mean_is_slower = result.rows[result.headline].outcome == Outcome::slower;
  const auto badness = [&](const DiffResult::Row& step) {
    return std::pair(fails_gate(step, options), step.change_ns());
  };
  std::vector<DiffResult::Row> worst;
  for (const auto& [key, sides] : all) {
    const LabelComparison comparison(key.second, sides, options.are_paired, true);
    std::vector<DiffResult::Row> rows = comparison.rows(1.0 / static_cast<double>(all.size()));
    const DiffResult::Row& step = rows.front();
    if (!fails_gate(step, options) && (mean_is_slower || step.outcome != Outcome::slower)) continue;
    if (!worst.empty() && badness(step) <= badness(worst.front())) continue;
    for (DiffResult::Row& row : rows) row.rank = key.first;
    worst = std::move(rows);
    result.basis = comparison.basis();
    comparison.describe(0, result.base);
    comparison.describe(1, result.other);
  }
  if (worst.empty()) return;
  worst.front().outcome = Outcome::slower;
  result.headline = result.rows.size();
  if (fails_gate(worst.front(), options)) result.regression = result.headline;
  result.rows.insert(result.rows.end(), worst.begin(), worst.end());
}

DiffResult compare_common_labels(std::span<const RunProfile> base, std::span<const RunProfile> other,
                                 const DiffOptions& options) {
  DiffResult result;
  size_t with_steps = 0, with_bursts = 0;
  for (const auto& [side, runs] : {std::pair(&result.base, base), {&result.other, other}}) {
    side->runs = runs.size();
    for (const RunProfile& run : runs) {
      result.quality.merge(run.quality);
      ++(run.is_light ? result.light_runs : result.detailed_runs);
      with_steps += run.has_steps ? 1 : 0;
      with_bursts += run.quality.detail.light_ns > 0 ? 1 : 0;
      for (const auto& entry : run.labels) side->steps += entry.second.steps;
    }
  }
  result.has_steps = with_steps == base.size() + other.size();
  auto labels = match_labels({base, other});
  std::erase_if(labels, [&](const auto& entry) {
    const bool is_lone = entry.second[0].empty() || entry.second[1].empty();
    if (is_lone) result.lone_labels.push_back(entry.first);
    return is_lone;
  });

  std::multimap<double, LabelComparison, std::greater<>> by_time;
  for (const auto& [name, sides] : labels) {
    // A whole run is not to be held against a step, nor one that turned light against one that did not.
    const bool are_alike = with_steps == 0 && (with_bursts == 0 || with_bursts == base.size() + other.size());
    const LabelComparison comparison(name, sides, options.are_paired, result.has_steps || are_alike);
    by_time.emplace(
        trimmed_mean(comparison.samples(0, kStepKey).times_ns) * static_cast<double>(sides[0][0]->steps),
        comparison);
  }
  for (const auto& [time_ns, comparison] : by_time) {
    std::vector<DiffResult::Row> rows = comparison.rows(1.0 / static_cast<double>(by_time.size()));
    DiffResult::Row& step = rows.front();
    if (fails_gate(step, options)) {
      step.outcome = Outcome::slower;
      if (!result.regression) result.regression = result.rows.size();
    }
    if (result.rows.empty() || result.regression == result.rows.size() ||
        (result.basis == Basis::nothing && step.margin_ns)) {
      result.basis = comparison.basis();
      result.headline = result.rows.size();
      comparison.describe(0, result.base);
      comparison.describe(1, result.other);
    }
    result.rows.insert(result.rows.end(), rows.begin(), rows.end());
  }
  if (!result.regression && result.has_steps && !result.rows.empty())
    compare_ranks({base, other}, options, result);
  result.shared = result.rows.empty() ? 0 : shared_share(result.rows);
  if (!result.rows.empty()) find_causes(result);
  return result;
}

// The runs, with the time of these labels shared out over the steps of the others, by their length.
std::vector<RunProfile> with_labels_shared_out(std::span<const RunProfile> runs,
                                               const std::vector<std::string>& lone) {
  std::vector<RunProfile> changed(runs.begin(), runs.end());
  for (RunProfile& run : changed) {
    double lone_ns = 0, common_ns = 0;
    for (const auto& [name, label] : run.labels) {
      (std::ranges::count(lone, name) > 0 ? lone_ns : common_ns) +=
          trimmed_mean(label.rows.at(kStepKey).batches_ns) * static_cast<double>(label.steps);
    }
    for (auto& [name, label] : run.labels) {
      RunProfile::Row& more = label.rows[{Category::part, "other labels", ""}];
      for (double& batch_ns : label.rows.at(kStepKey).batches_ns) {
        more.batches_ns.push_back(batch_ns * lone_ns / std::max(common_ns, 1.0));
        batch_ns += more.batches_ns.back();
      }
    }
  }
  return changed;
}

// Detail slows a step, so a run that has turned light is held against one that has not by its detailed steps.
// With no steps, the totals of such a run are of a part of it only, and are left out.
std::vector<RunProfile> made_alike(std::span<const RunProfile> runs, bool all_are_light, bool has_bursts) {
  std::vector<RunProfile> alike;
  for (const RunProfile& run : runs) {
    RunProfile& own =
        alike.emplace_back(all_are_light || run.in_detail.empty() ? run : run.in_detail.front());
    if (has_bursts && !own.has_steps)
      std::erase_if(own.labels[""].rows, [](const auto& entry) { return entry.first != kStepKey; });
  }
  return alike;
}

}  // namespace

DiffResult compare_runs(std::span<const RunProfile> base_runs, std::span<const RunProfile> other_runs,
                        const DiffOptions& options) {
  const auto all_are = [&](auto holds) {
    return std::ranges::all_of(base_runs, holds) && std::ranges::all_of(other_runs, holds);
  };
  const bool all_are_light = all_are(&RunProfile::is_light);
  const bool has_bursts = !all_are([](const RunProfile& run) { return run.quality.detail.light_ns == 0; });
  const std::vector<RunProfile> base = made_alike(base_runs, all_are_light, has_bursts);
  const std::vector<RunProfile> other = made_alike(other_runs, all_are_light, has_bursts);
  DiffResult result = compare_common_labels(base, other, options);
  if (result.regression || !options.fail_above || result.lone_labels.empty()) return result;
  DiffResult whole = compare_common_labels(with_labels_shared_out(base, result.lone_labels),
                                           with_labels_shared_out(other, result.lone_labels), options);
  whole.counts_lone_labels = true;
  return whole.regression ? whole : result;
}

}  // namespace opscope
