#include "analysis/run_profile.hpp"

#include "analysis/ops.hpp"
#include "analysis/pieces.hpp"
#include "analysis/step_bounds.hpp"
#include "analysis/tasks.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

constexpr size_t kMostBatches = 10;

struct Batch {
  RunProfile::Label* label;
  size_t place;  // among its label's
  int64_t steps = 0;
};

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

void add_step(StepProfile& profile, uint32_t set, const StepSplit& step, int64_t before_ns) {
  const auto add = [&](const StepProfile::Key& key, int64_t time_ns) {
    StepProfile::Work& work = profile.rows[key][set];
    accumulate(work.time_ns, time_ns);
    ++work.count;
  };
  add(kStepKey, step.duration_ns);
  for (size_t part = 0; part < kPartCount; ++part)
    add({Category::part, std::string(kPartNames[part]), ""}, step.parts_ns[part]);
  add(kBetweenStepsKey, before_ns);
}

}  // namespace

RunProfile profile_run(const Trace& trace) {
  const std::vector<StepsResult> ranks = per_rank(trace, analyse_steps);
  std::vector<std::map<std::string, std::vector<const StepSplit*>>> usual(ranks.size());
  RunProfile run{.quality = trace.quality};
  for (size_t place = 0; place < ranks.size(); ++place) {
    const StepChoice choice = choose_steps(trace.ranks[place]);
    for (const StepSplit& step : ranks[place].rows) {
      if (choice.is_usual(step)) usual[place][step.label].push_back(&step);
    }
    for (const auto& [name, steps] : usual[place])
      run.labels[name].steps = std::max<uint64_t>(run.labels[name].steps, steps.size());
  }
  if (run.labels.empty()) return profile_whole_run(trace);
  run.has_steps = true;

  std::vector<Batch> batches;
  std::map<std::string, size_t> first_batches;
  for (auto& [name, label] : run.labels) {
    first_batches[name] = batches.size();
    label.batches = std::min<size_t>(label.steps, kMostBatches);
    for (size_t place = 0; place < label.batches; ++place) batches.push_back({&label, place});
  }
  StepSets sets;
  StepProfile profile;
  for (size_t place = 0; place < ranks.size(); ++place) {
    for (const auto& [name, steps] : usual[place]) {
      for (size_t at = 0; at < steps.size(); ++at) {
        const StepSplit& step = *steps[at];
        const auto set =
            static_cast<uint32_t>(first_batches[name] + at * run.labels[name].batches / steps.size());
        sets[{step.rank, step.host_start_ns}] = set;
        ++batches[set].steps;
        const StepSplit* const last = &step != ranks[place].rows.data() ? &step - 1 : nullptr;
        const bool follows = last != nullptr && last->index + 1 == step.index;
        add_step(profile, set, step,
                 follows ? std::max<int64_t>(step.start_ns - last->start_ns - last->duration_ns, 0) : 0);
      }
    }
  }
  profile.merge(merged(trace, [&](const Tables& tables) { return profile_steps(tables, sets); }));
  for (const auto& [key, by_set] : profile.rows) {
    for (const auto& [set, work] : by_set) {
      const auto& [label, place, steps] = batches[set];
      label->is_sampled = label->is_sampled || std::get<Category>(key) == Category::function;
      RunProfile::Row& row = label->rows[key];
      row.batches_ns.resize(label->batches);
      row.batches_ns[place] = static_cast<double>(work.time_ns) / static_cast<double>(steps);
      row.count +=
          static_cast<double>(work.count) / static_cast<double>(steps) / static_cast<double>(label->batches);
    }
  }
  return run;
}

}  // namespace opscope
