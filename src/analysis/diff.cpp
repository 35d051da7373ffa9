#include "analysis/diff.hpp"

#include <cmath>
#include <set>

#include "analysis/confidence.hpp"

namespace opscope {
namespace {

using Outcome = DiffResult::Outcome;
using Basis = DiffResult::Basis;
using Labels = std::vector<const RunProfile::Label*>;  // one side's, from each run that has the label

// The chance that a step's interval misses, and that any of all the other rows' does.
constexpr double kStepChance = 0.05, kRowsChance = 0.01;
// Two builds of one program differ by this much through where their code and data lie.
constexpr double kLeastChange = 0.02;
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
      samples.times_ns.push_back(trimmed_mean(row->second.batches_ns));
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
  }

  Basis basis() const { return basis_; }
  Samples samples(size_t side, const StepProfile::Key& key) const {
    return samples_of(sides_[side], key, sides_[0].size() + sides_[1].size() > 2);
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
    std::vector<DiffResult::Row> all;
    for (const StepProfile::Key& key : keys) {
      const Samples base = samples(0, key);
      const Samples other = samples(1, key);
      DiffResult::Row row{label_,     key,        trimmed_mean(base.times_ns), trimmed_mean(other.times_ns),
                          base.count, other.count};
      if (key != kStepKey && row.base_ns + row.new_ns == 0) continue;
      const double chance = key == kStepKey ? kStepChance : kRowsChance * (row.base_ns + row.new_ns) / all_ns;
      if (basis_ != Basis::nothing) {
        row.margin_ns =
            (basis_ == Basis::pairs ? uncertainty_paired : uncertainty_apart)(base.times_ns, other.times_ns)
                .margin(chance * share_of_chance);
        row.outcome = outcome_of(row, all.empty() ? row.base_ns : all.front().base_ns);
      }
      if (!base.is_there || !other.is_there) row.outcome = base.is_there ? Outcome::removed : Outcome::added;
      all.push_back(std::move(row));
    }
    std::stable_sort(all.begin() + 1, all.end(), [](const auto& a, const auto& b) {
      return std::abs(a.change_ns()) > std::abs(b.change_ns());
    });
    return all;
  }

 private:
  static Outcome outcome_of(const DiffResult::Row& row, double step_ns) {
    const double size_ns = std::abs(row.change_ns());
    if (size_ns - *row.margin_ns <= kLeastChange * row.base_ns || size_ns < kLeastOfStep * step_ns)
      return Outcome::same;
    return row.change_ns() > 0 ? Outcome::slower : Outcome::faster;
  }

  std::string label_;
  const std::array<Labels, 2>& sides_;
  Basis basis_;
};

double shared_share(const std::vector<DiffResult::Row>& rows) {
  std::array<double, 2> all_ns{}, shared_ns{};
  for (const DiffResult::Row& row : rows) {
    if (std::get<Category>(row.key) < Category::op) continue;
    const bool is_shared = row.outcome != Outcome::added && row.outcome != Outcome::removed;
    all_ns = {all_ns[0] + row.base_ns, all_ns[1] + row.new_ns};
    if (is_shared) shared_ns = {shared_ns[0] + row.base_ns, shared_ns[1] + row.new_ns};
  }
  // One side may be mostly new work and still be the other's program.
  if (all_ns[0] == 0 || all_ns[1] == 0) return all_ns[0] == all_ns[1] ? 1 : 0;
  return std::max(shared_ns[0] / all_ns[0], shared_ns[1] / all_ns[1]);
}

void find_causes(DiffResult& result) {
  constexpr size_t kMostCauses = 5;
  const DiffResult::Row& step = result.rows[result.headline];
  if (step.outcome != Outcome::slower && step.outcome != Outcome::faster) return;
  std::vector<size_t> sure, likely;
  for (size_t at = result.headline + 1; at < result.rows.size() && result.rows[at].label == step.label;
       ++at) {
    const DiffResult::Row& row = result.rows[at];
    if (row.change_ns() / step.change_ns() < 0.1 || std::get<1>(row.key) == "between steps") continue;
    (row.outcome != Outcome::same ? sure : likely).push_back(at);
  }
  // A name says more than a part of the step does.
  const auto has_name = [&](size_t at) { return std::get<Category>(result.rows[at].key) != Category::part; };
  result.causes_are_sure = !sure.empty();
  result.causes = sure.empty() ? likely : sure;
  std::stable_partition(result.causes.begin(), result.causes.end(), has_name);
  result.causes.resize(std::min(result.causes.size(), kMostCauses));
}

}  // namespace

DiffResult compare_runs(std::span<const RunProfile> base, std::span<const RunProfile> other,
                        const DiffOptions& options) {
  DiffResult result;
  size_t with_steps = 0;
  for (const auto& [side, runs] : {std::pair(&result.base, base), {&result.other, other}}) {
    side->runs = runs.size();
    for (const RunProfile& run : runs) {
      result.quality.merge(run.quality);
      with_steps += run.has_steps ? 1 : 0;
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
    // A whole run is not to be held against a step.
    const LabelComparison comparison(name, sides, options.are_paired, result.has_steps || with_steps == 0);
    by_time.emplace(
        trimmed_mean(comparison.samples(0, kStepKey).times_ns) * static_cast<double>(sides[0][0]->steps),
        comparison);
  }
  for (const auto& [time_ns, comparison] : by_time) {
    if (result.rows.empty()) {
      result.base.steps_ns = comparison.samples(0, kStepKey).times_ns;
      result.other.steps_ns = comparison.samples(1, kStepKey).times_ns;
    }
    std::vector<DiffResult::Row> rows = comparison.rows(1.0 / static_cast<double>(by_time.size()));
    DiffResult::Row& step = rows.front();
    if (result.basis == Basis::nothing && step.margin_ns) {
      result.basis = comparison.basis();
      result.headline = result.rows.size();
    }
    if (options.fail_above && step.margin_ns &&
        step.change_ns() - *step.margin_ns > *options.fail_above * step.base_ns) {
      step.outcome = Outcome::slower;
      if (!result.regression) result.regression = result.rows.size();
    }
    result.rows.insert(result.rows.end(), rows.begin(), rows.end());
  }
  result.shared = result.rows.empty() ? 0 : shared_share(result.rows);
  result.headline = result.regression.value_or(result.headline);
  if (!result.rows.empty()) find_causes(result);
  return result;
}

}  // namespace opscope
