#include "analysis/run_profile.hpp"

#include "analysis/ops.hpp"
#include "analysis/periodic_stalls.hpp"
#include "analysis/pieces.hpp"
#include "analysis/ranks.hpp"
#include "analysis/step_bounds.hpp"
#include "analysis/tasks.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

constexpr size_t kMostBatches = 10;

// Sorts steps into sets: for each label its batches, and then one for its periodic stalls. Those would fall
// into few batches and pass for noise, so every batch gets its share of them.
class Batches {
 public:
  explicit Batches(std::map<std::string, RunProfile::Label>& labels) {
    for (auto& [name, label] : labels) {
      firsts_[name] = sets_.size();
      label.batches = std::min<size_t>(label.steps, kMostBatches);
      for (size_t place = 0; place <= label.batches; ++place) sets_.push_back({&label, place});
    }
  }

  // Gives the set of each of one rank's steps.
  std::vector<uint32_t> add(const std::string& label, const std::vector<bool>& are_stalls) {
    const size_t first = firsts_.at(label);
    const size_t batches = sets_[first].label->batches;
    const auto plain = static_cast<size_t>(std::ranges::count(are_stalls, false));
    std::vector<uint32_t> sets;
    size_t seen = 0;
    for (const bool is_stall : are_stalls) {
      sets.push_back(static_cast<uint32_t>(first + (is_stall ? batches : seen++ * batches / plain)));
      ++sets_[sets.back()].steps;
      ++sets_[first].label_steps;
    }
    return sets;
  }

  void fill_labels(const StepProfile& profile) const {
    for (const auto& [key, by_set] : profile.rows) {
      for (const auto& [set, work] : by_set) {
        const Set& own = sets_[set];
        const size_t first = set - own.place;
        const size_t batches = own.label->batches;
        const double all_steps = sets_[first].label_steps;
        own.label->is_sampled = own.label->is_sampled || std::get<Category>(key) == Category::function;
        RunProfile::Row& row = own.label->rows[key];
        row.batches_ns.resize(batches);
        row.count += static_cast<double>(work.count) / all_steps;
        const auto time_ns = static_cast<double>(work.time_ns);
        if (own.place < batches) {
          row.batches_ns[own.place] += time_ns / own.steps * (1 - sets_[first + batches].steps / all_steps);
        } else {
          for (double& batch_ns : row.batches_ns) batch_ns += time_ns / all_steps;
        }
      }
    }
  }

 private:
  struct Set {
    RunProfile::Label* label;
    size_t place;  // among its label's
    double steps = 0;
    double label_steps = 0;  // in a label's first set
  };

  std::vector<Set> sets_;
  std::map<std::string, size_t> firsts_;
};

// One rank's usual steps of one label.
struct LabelSteps {
  std::vector<const StepSplit*> steps;
  std::vector<StepTime> turns;  // each with the time since the step before
  std::vector<bool> are_stalls;

  uint64_t plain_count() const { return static_cast<uint64_t>(std::ranges::count(are_stalls, false)); }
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
    label.turns.push_back({rows[at].index, (is_first ? rows : turns)[at].duration_ns});
  }
  for (auto& [name, label] : labels) label.are_stalls = periodic_stalls(label.turns);
  return labels;
}

RunProfile profile_whole_run(const Trace& trace) {
  RunProfile run{.quality = trace.quality};
  RunProfile::Label& label = run.labels[""] = {.batches = 1};
  const auto ranks = static_cast<double>(trace.ranks.size());
  const auto put = [&](const StepProfile::Key& key, int64_t time_ns, uint64_t count) {
    label.rows[key] = {{static_cast<double>(time_ns) / ranks}, static_cast<double>(count) / ranks};
  };
  const OpsResult ops =
      merged(trace, [](const Tables& tables) { return analyse_ops(tables, GroupBy::name); });
  for (const auto& [key, totals] : ops.rows)
    put({Category::op, std::get<0>(key), std::string(ops.kinds[std::get<1>(key)])}, totals.self_ns,
        totals.durations.count());
  for (const auto& [key, totals] :
       merged(trace, [](const Tables& tables) { return analyse_tasks(tables, GroupBy::name); }).rows)
    put({Category::task, std::get<0>(key), std::string(class_name(std::get<1>(key)))}, totals.total_ns,
        totals.durations.count());
  label.rows[kStepKey] = {{static_cast<double>(extent_of(trace).length_ns())}, 1};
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
  std::map<std::string, RunProfile::Label> labels;
  // No batch may be empty, so the stalls count only once the batches are made.
  for (const auto& rank : ranks) {
    for (const auto& [name, own] : rank) labels[name].steps = std::max(labels[name].steps, own.plain_count());
  }
  Batches batches(labels);
  StepSets sets;
  StepProfile profile;
  for (const auto& rank : ranks) {
    for (const auto& [name, own] : rank) {
      labels[name].steps = std::max<uint64_t>(labels[name].steps, own.steps.size());
      const std::vector<uint32_t> own_sets = batches.add(name, own.are_stalls);
      for (size_t at = 0; at < own.steps.size(); ++at) {
        sets[{own.steps[at]->rank, own.steps[at]->host_start_ns}] = own_sets[at];
        add_step(profile, own_sets[at], *own.steps[at], own.turns[at].time_ns);
      }
    }
  }
  profile.merge(profile_sets(sets));
  batches.fill_labels(profile);
  return labels;
}

}  // namespace

RunProfile profile_run(const Trace& trace) {
  const std::vector<StepsResult> ranks = per_rank(trace, analyse_steps);
  std::vector<std::map<std::string, LabelSteps>> usual;
  for (size_t place = 0; place < ranks.size(); ++place)
    usual.push_back(usual_steps(ranks[place].rows, choose_steps(trace.ranks[place])));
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

}  // namespace opscope
