#include "analysis/diff/run_profile.hpp"

#include <numeric>

#include "analysis/devices/tasks.hpp"
#include "analysis/diff/periodic_stalls.hpp"
#include "analysis/pieces.hpp"
#include "analysis/ranks/ranks.hpp"
#include "analysis/scopes/ops.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

constexpr size_t kMostBatches = 10;

// One rank's usual steps of one label.
struct LabelSteps {
  std::vector<const StepSplit*> steps;
  std::vector<StepTime> turns;  // each with the time since the step before
  PeriodicStalls stalls;

  uint64_t plain_count() const {
    uint64_t count = steps.size();
    for (const StallSeries& series : stalls.series) {
      for (const SlowStretch& stall : series.stalls) count -= stall.steps;
    }
    return count;
  }
};

// Sorts one label's steps into sets: its batches, and batches for each series of periodic stalls. Those would
// fall into few of the label's batches and pass for noise, so every batch gets its share of them.
class Batches {
 public:
  // `first` is the number of its first set. No batch may be empty, so the stalls do not count for how many
  // there are.
  Batches(std::span<const LabelSteps* const> ranks, uint32_t first) : ranks_(ranks), first_(first) {
    for (const LabelSteps* rank : ranks) {
      batches_ = std::max(batches_, std::min<size_t>(rank->plain_count(), kMostBatches));
      all_steps_ += static_cast<double>(rank->steps.size());
      shares_.resize(std::max(shares_.size(), rank->stalls.series.size()));
    }
    steps_.resize((1 + shares_.size()) * kMostBatches);
  }

  uint32_t end() const { return first_ + static_cast<uint32_t>(steps_.size()); }

  // Gives the set of each of one rank's steps.
  std::vector<uint32_t> add(const LabelSteps& rank) {
    std::vector<uint32_t> sets(rank.steps.size());
    for (size_t number = 0; number < rank.stalls.series.size(); ++number) {
      const StallSeries& series = rank.stalls.series[number];
      shares_[number] += series.share * static_cast<double>(sets.size()) / all_steps_;
      for (size_t at = 0; at < series.stalls.size(); ++at) {
        std::ranges::fill(std::span(sets).subspan(series.stalls[at].place, series.stalls[at].steps),
                          (1 + number) * kMostBatches + at % kMostBatches);
      }
    }
    const size_t plain = rank.plain_count();
    size_t seen = 0;
    for (uint32_t& set : sets) {
      if (set == 0) set = static_cast<uint32_t>(seen++ * batches_ / plain);
      ++steps_[set];
      set += first_;
    }
    return sets;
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
    label.steps = std::max<uint64_t>(label.steps, rank.steps.size());
    for (const SlowStretch& stray : rank.stalls.strays) label.strays_ns.push_back(stray.excess_ns);
    for (const StallSeries& series : rank.stalls.series) {
      double excess_ns = 0;
      for (const SlowStretch& stall : series.stalls) excess_ns += static_cast<double>(stall.excess_ns);
      label.series.push_back(
          {series.period, excess_ns / static_cast<double>(series.stalls.size()), excess_ns / all_steps_});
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

  std::span<const LabelSteps* const> ranks_;
  uint32_t first_;
  size_t batches_ = 0;
  double all_steps_ = 0;
  std::vector<double> steps_;   // by set
  std::vector<double> shares_;  // of all steps, by series
};

std::map<std::string, LabelSteps> usual_steps(const std::vector<StepSplit>& rows, const StepChoice& choice) {
  std::map<std::string, LabelSteps> labels;
  const std::vector<StepSplit> turns = turns_of(rows);
  for (size_t at = 0; at < rows.size(); ++at) {
    if (!choice.is_usual(rows[at])) continue;
    // What follows warm-up may be more of it.
    const bool is_first = at > 0 && rows[at - 1].warmup;
    LabelSteps& label = labels[rows[at].label];
    label.steps.push_back(&rows[at]);
    const int64_t since_ns =
        std::max(turns[at].duration_ns - rows[at].duration_ns, rows[at].renumbered_after_ns);
    label.turns.push_back({rows[at].index, rows[at].duration_ns + (is_first ? 0 : since_ns)});
  }
  for (auto& [name, label] : labels) label.stalls = periodic_stalls(label.turns);
  return labels;
}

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

void add_step(StepProfile& profile, uint32_t set, const StepSplit& step, int64_t turn_ns) {
  const auto add = [&](const StepProfile::Key& key, int64_t time_ns) {
    StepProfile::Work& work = profile.rows[key][set];
    accumulate(work.time_ns, time_ns);
    ++work.count;
  };
  add(kStepKey, turn_ns);
  for (size_t part = 0; part < kPartCount; ++part)
    add({Category::part, std::string(kPartNames[part]), ""}, step.parts_ns[part]);
  add(kBetweenStepsKey, turn_ns - step.duration_ns);
}

// Gives each label its rows of the step and its parts, and those that `profile_sets` gives.
template <typename ProfileSets>
std::map<std::string, RunProfile::Label> profile_labels(
    std::span<const std::map<std::string, LabelSteps>> ranks, ProfileSets profile_sets) {
  std::map<std::string, std::vector<const LabelSteps*>> by_label;
  for (const auto& rank : ranks) {
    for (const auto& [name, own] : rank) by_label[name].push_back(&own);
  }
  std::map<std::string, Batches> all_batches;
  StepSets sets;
  StepProfile profile;
  uint32_t next_set = 0;
  for (const auto& [name, of_ranks] : by_label) {
    Batches& batches = all_batches.try_emplace(name, of_ranks, next_set).first->second;
    next_set = batches.end();
    for (const LabelSteps* own : of_ranks) {
      const std::vector<uint32_t> own_sets = batches.add(*own);
      for (size_t at = 0; at < own->steps.size(); ++at) {
        sets[{own->steps[at]->rank, own->steps[at]->host_start_ns}] = own_sets[at];
        add_step(profile, own_sets[at], *own->steps[at], own->turns[at].time_ns);
      }
    }
  }
  profile.merge(profile_sets(sets));
  std::map<std::string, RunProfile::Label> labels;
  for (const auto& [name, batches] : all_batches) labels[name] = batches.label_of(profile);
  return labels;
}

RunProfile profile_of_kind(const Trace& trace, std::span<const StepsResult> ranks,
                           std::span<const StepChoice> choices, bool light) {
  std::vector<std::map<std::string, LabelSteps>> usual;
  for (size_t place = 0; place < ranks.size(); ++place)
    usual.push_back(usual_steps(ranks[place].rows, choices[place].by(light)));
  if (std::ranges::all_of(usual, [](const auto& labels) { return labels.empty(); }))
    return profile_whole_run(trace);
  RunProfile run{.has_steps = true, .quality = trace.quality};
  run.labels = profile_labels(usual, [&](const StepSets& sets) {
    return merged(trace, [&](const Tables& tables) { return profile_steps(tables, sets); });
  });
  for (size_t place = 0; place < ranks.size() && ranks.size() > 1; ++place) {
    run.ranks[trace.ranks[place].rank.value_or(0)] = profile_labels(
        std::span(usual).subspan(place, 1), [](const StepSets& /*sets*/) { return StepProfile(); });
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
  const std::vector<StepsResult> ranks = per_rank(trace, analyse_steps);
  std::vector<StepChoice> choices;
  choices.reserve(ranks.size());
  for (const Tables& rank : trace.ranks) choices.push_back(choose_steps(rank));
  const bool is_light = std::ranges::any_of(
      choices, [](const StepChoice& choice) { return choice.is_sampled && choice.goes_by_light; });
  RunProfile run = profile_of_kind(trace, ranks, choices, is_light);
  run.is_light = is_light;
  if (is_light && std::ranges::any_of(choices, &StepChoice::has_opening))
    take_operators_from(run.in_detail.emplace_back(profile_of_kind(trace, ranks, choices, false)),
                        ranks.front().splits_light_steps, run);
  return run;
}

}  // namespace opscope
