#include "analysis/diff/run_profile.hpp"

#include <numeric>

#include "analysis/devices/tasks.hpp"
#include "analysis/diff/label_steps.hpp"
#include "analysis/pieces.hpp"
#include "analysis/scopes/ops.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

constexpr size_t kMostBatches = 10;

// Sorts one label's steps into sets: its batches, and batches for each series of periodic stalls. Those would
// fall into few of the label's batches and pass for noise, so every batch gets its share of them.
class Batches {
 public:
  // `first` is the number of its first set. No batch may be empty, so the stalls do not count for how many
  // there are.
  Batches(std::span<LabelSteps* const> ranks, uint32_t first) : ranks_(ranks), first_(first) {
    for (const LabelSteps* rank : ranks) {
      batches_ = std::max(batches_, std::min<size_t>(rank->plain_rows(), kMostBatches));
      all_steps_ += static_cast<double>(rank->steps);
      shares_.resize(std::max(shares_.size(), rank->stalls.series.size()));
    }
    steps_.resize((1 + shares_.size()) * kMostBatches);
  }

  uint32_t end() const { return first_ + static_cast<uint32_t>(steps_.size()); }

  // Gives each of one rank's rows its set.
  void add(LabelSteps& rank) {
    std::vector<uint32_t> sets(rank.rows.size());
    for (size_t number = 0; number < rank.stalls.series.size(); ++number) {
      const StallSeries& series = rank.stalls.series[number];
      shares_[number] += series.share * static_cast<double>(rank.steps) / all_steps_;
      for (size_t at = 0; at < series.stalls.size(); ++at) {
        std::ranges::fill(std::span(sets).subspan(series.stalls[at].place, series.stalls[at].steps),
                          (1 + number) * kMostBatches + at % kMostBatches);
      }
    }
    const size_t plain = rank.plain_rows();
    size_t seen = 0;
    for (size_t at = 0; at < sets.size(); ++at) {
      const auto set = sets[at] != 0 ? sets[at] : static_cast<uint32_t>(seen++ * batches_ / plain);
      steps_[set] += static_cast<double>(rank.rows[at].steps);
      rank.rows[at].set = first_ + set;
    }
  }

  RunProfile::Label label_of(const StepProfile& profile) const {
    RunProfile::Label label{.batches = batches_, .ranks = ranks_.size()};
    for (const LabelSteps* rank : ranks_) describe_stalls(*rank, label);
    for (const auto& [key, by_set] : profile.rows) {
      auto entry = by_set.lower_bound(first_);
      if (entry == by_set.end() || entry->first >= end()) continue;
      label.is_sampled = label.is_sampled || std::get<Category>(key) == Category::function;
      RunProfile::Row& row = label.rows[key];
      std::vector<double> times_ns(steps_.size());
      for (; entry != by_set.end() && entry->first < end(); ++entry) {
        times_ns[entry->first - first_] = static_cast<double>(entry->second.time_ns);
        row.count += static_cast<double>(entry->second.count) / all_steps_;
      }
      fill(row, times_ns);
    }
    return label;
  }

 private:
  void describe_stalls(const LabelSteps& rank, RunProfile::Label& label) const {
    label.steps = std::max(label.steps, rank.steps);
    const auto each = static_cast<double>(rank.steps_a_row);
    for (const SlowStretch& stray : rank.stalls.strays)
      label.strays_ns.push_back(stray.excess_ns * rank.steps_a_row);
    for (const StallSeries& series : rank.stalls.series) {
      double excess_ns = 0;
      for (const SlowStretch& stall : series.stalls) excess_ns += each * static_cast<double>(stall.excess_ns);
      label.series.push_back({each * series.period, excess_ns / static_cast<double>(series.stalls.size()),
                              excess_ns / all_steps_});
    }
  }

  void fill(RunProfile::Row& row, std::span<const double> times_ns) const {
    double plain_ns = 0;
    for (size_t set = 0; set < batches_; ++set)
      plain_ns += row.batches_ns.emplace_back(times_ns[set] / steps_[set]) / static_cast<double>(batches_);
    for (size_t number = 0; number < shares_.size(); ++number) {
      std::vector<double> added_ns;
      double sum_ns = 0, steps = 0;
      for (size_t set = (1 + number) * kMostBatches; set < (2 + number) * kMostBatches; ++set) {
        if (steps_[set] == 0) continue;
        added_ns.push_back((times_ns[set] / steps_[set] - plain_ns) * shares_[number]);
        sum_ns += added_ns.back() * steps_[set];
        steps += steps_[set];
      }
      row.stalls_ns += sum_ns / steps;
      row.surest_stalls_ns += std::ranges::min(added_ns);
      row.stall_errors.push_back(uncertainty_of_mean(added_ns));
    }
    // The stalled steps take the place of plain ones, and so bring their own plain time.
    const double stalled = std::min(std::accumulate(shares_.begin(), shares_.end(), 0.0), 1.0);
    for (double& batch_ns : row.batches_ns)
      batch_ns = std::max(batch_ns * (1 - stalled) + plain_ns * stalled + row.stalls_ns, 0.0);
  }

  std::span<LabelSteps* const> ranks_;
  uint32_t first_;
  size_t batches_ = 0;
  double all_steps_ = 0;
  std::vector<double> steps_;   // by set
  std::vector<double> shares_;  // of all steps, by series
};

RunProfile profile_whole_run(const Trace& trace) {
  RunProfile run{.quality = trace.quality};
  RunProfile::Label& label = run.labels[""] = {.batches = 1};
  const auto ranks = static_cast<double>(trace.ranks.size());
  const auto put = [&](const StepProfile::Key& key, int64_t time_ns, uint64_t count) {
    label.rows[key] = {{static_cast<double>(time_ns) / ranks}, static_cast<double>(count) / ranks};
  };
  label.rows[kStepKey] = {{static_cast<double>(extent_of(trace).length_ns())}, 1};
  const OpsResult ops =
      merged(trace, [](const Tables& tables) { return analyse_ops(tables, GroupBy::name); });
  for (const auto& [key, totals] : ops.rows)
    put({Category::op, std::get<0>(key), std::string(ops.kinds[std::get<1>(key)])}, totals.self_ns,
        totals.durations.count());
  for (const auto& [key, totals] :
       merged(trace, [](const Tables& tables) { return analyse_tasks(tables, GroupBy::name); }).rows)
    put({Category::task, std::get<0>(key), std::string(class_name(std::get<1>(key)))}, totals.total_ns,
        totals.durations.count());
  return run;
}

void add_steps(StepProfile& profile, const LabelSteps& label) {
  const auto add = [&](const StepProfile::Key& key, auto time_of) {
    std::map<uint32_t, StepProfile::Work>& sets = profile.rows[key];
    for (const LabelSteps::Row& row : label.rows) {
      accumulate(sets[row.set].time_ns, time_of(row));
      sets[row.set].count += row.steps;
    }
  };
  add(kStepKey, [](const LabelSteps::Row& row) { return row.turns_ns; });
  for (size_t part = 0; part < kPartCount; ++part)
    add({Category::part, std::string(kPartNames[part]), ""},
        [=](const LabelSteps::Row& row) { return row.parts_ns[part]; });
  add(kBetweenStepsKey, [](const LabelSteps::Row& row) { return row.turns_ns - row.duration_ns; });
}

// Gives each label its rows of the step and its parts, and those that `profile_sets` gives once the steps
// have their sets.
std::map<std::string, RunProfile::Label> profile_labels(std::span<StepsByLabel* const> ranks,
                                                        const std::function<StepProfile()>& profile_sets) {
  std::map<std::string, std::vector<LabelSteps*>> by_label;
  for (StepsByLabel* rank : ranks) {
    for (auto& [name, own] : *rank) by_label[name].push_back(&own);
  }
  std::map<std::string, Batches> all_batches;
  StepProfile profile;
  uint32_t next_set = 0;
  for (const auto& [name, of_ranks] : by_label) {
    Batches& batches = all_batches.try_emplace(name, of_ranks, next_set).first->second;
    next_set = batches.end();
    for (LabelSteps* own : of_ranks) {
      batches.add(*own);
      add_steps(profile, *own);
    }
  }
  profile.merge(profile_sets());
  std::map<std::string, RunProfile::Label> labels;
  for (const auto& [name, batches] : all_batches) labels[name] = batches.label_of(profile);
  return labels;
}

StepProfile profile_usual(const Tables& tables, const StepsByLabel& labels, const StepChoice& choice) {
  return profile_steps_by(tables, [&](const StepRow& step) -> std::optional<uint32_t> {
    const auto label = labels.find(tables.strings[step.label]);
    if (label == labels.end() || step.excluded || step.unfinished || !choice.is_usual(step))
      return std::nullopt;
    const LabelSteps::Row* const row = label->second.row_at(step.start_ns);
    return row != nullptr ? std::optional(row->set) : std::nullopt;
  });
}

RunProfile profile_of_kind(const Trace& trace, const AllSteps& steps, bool light) {
  std::map<int32_t, StepChoice> choices;
  for (const Tables& rank : trace.ranks) choices[rank.rank.value_or(0)] = choose_steps(rank).by(light);
  std::map<int32_t, StepsByLabel> usual = usual_steps(steps, choices);
  std::vector<StepsByLabel*> ranks;
  ranks.reserve(usual.size());
  for (auto& entry : usual) ranks.push_back(&entry.second);
  if (std::ranges::all_of(ranks, &StepsByLabel::empty)) return profile_whole_run(trace);
  RunProfile run{.has_steps = true, .quality = trace.quality};
  run.labels = profile_labels(ranks, [&] {
    return merged(trace, [&](const Tables& tables) {
      return profile_usual(tables, usual.at(tables.rank.value_or(0)), choices.at(tables.rank.value_or(0)));
    });
  });
  for (auto& [rank, labels] : usual) {
    if (usual.size() > 1) run.ranks[rank] = profile_labels(std::array{&labels}, [] { return StepProfile(); });
  }
  return run;
}

// Light steps have the step's true time and its functions, and only detailed ones can split it further.
void take_operators_from(const RunProfile& detailed, bool has_tasks, RunProfile& run) {
  const auto needs_detail = [&](const auto& entry) {
    const Category category = std::get<Category>(entry.first);
    if (has_tasks && (category == Category::task || category == Category::part)) return false;
    return category != Category::step && category != Category::function && entry.first != kBetweenStepsKey;
  };
  for (auto& [name, label] : run.labels) {
    const auto found = detailed.labels.find(name);
    if (found == detailed.labels.end() || found->second.batches != label.batches) continue;
    std::erase_if(label.rows, needs_detail);
    std::ranges::copy_if(found->second.rows, std::inserter(label.rows, label.rows.end()), needs_detail);
  }
}

}  // namespace

RunProfile profile_run(const Trace& trace) {
  const AllSteps steps = split_all_steps(trace);
  std::vector<StepChoice> choices;
  choices.reserve(trace.ranks.size());
  for (const Tables& rank : trace.ranks) choices.push_back(choose_steps(rank));
  const bool is_light = std::ranges::any_of(
      choices, [](const StepChoice& choice) { return choice.is_sampled && choice.goes_by_light; });
  RunProfile run = profile_of_kind(trace, steps, is_light);
  run.is_light = is_light;
  if (is_light && std::ranges::any_of(choices, &StepChoice::has_opening))
    take_operators_from(run.in_detail.emplace_back(profile_of_kind(trace, steps, false)),
                        steps.totals.splits_light_steps, run);
  return run;
}

}  // namespace opscope
