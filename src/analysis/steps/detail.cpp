#include "analysis/steps/detail.hpp"

#include <deque>
#include <map>

#include "analysis/durations.hpp"
#include "analysis/median.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/device_gaps.hpp"

namespace opscope {
namespace {

// What detail adds to one label's step. A program changes as it runs, so detailed steps are held only against
// the light ones that come right after them.
class DetailPrice {
 public:
  void add(bool is_detailed, int64_t duration_ns) {
    if (is_detailed) {
      compare();
      ++detailed_steps_;
      if (detailed_ns_.size() == kNeighbours) detailed_ns_.pop_front();
      detailed_ns_.push_back(duration_ns);
    } else if (!detailed_ns_.empty() && light_ns_.size() < kNeighbours) {
      light_ns_.push_back(duration_ns);
    }
  }

  std::optional<int64_t> in_all_ns() {
    compare();
    if (added_ns_.empty()) return std::nullopt;
    return static_cast<int64_t>(
        std::clamp<__int128_t>(__int128_t{median(added_ns_)} * detailed_steps_, 0, kTimeLimitNs));
  }

 private:
  static constexpr size_t kNeighbours = 16;

  void compare() {
    if (light_ns_.empty()) return;
    added_ns_.push_back(median({detailed_ns_.begin(), detailed_ns_.end()}) -
                        median(std::exchange(light_ns_, {})));
    detailed_ns_.clear();
  }

  int64_t detailed_steps_ = 0;
  std::deque<int64_t> detailed_ns_;
  std::vector<int64_t> light_ns_, added_ns_;
};

// The first task that starts in each step; or none.
std::vector<TaskId> first_tasks(const TaskTable& tasks, std::span<const Interval> bounds) {
  std::vector<TaskId> firsts(bounds.size(), TaskId::none);
  for (const TaskId id : tasks.ids()) {
    const auto after = std::ranges::upper_bound(bounds, tasks.start_ns[id], {}, &Interval::start_ns);
    if (after == bounds.begin() || tasks.start_ns[id] >= after[-1].end_ns) continue;
    TaskId& first = firsts[static_cast<size_t>(after - bounds.begin()) - 1];
    if (first == TaskId::none || tasks.start_ns[id] < tasks.start_ns[first]) first = id;
  }
  return firsts;
}

// An idle device starts a task sooner than this after its launch.
bool was_queued(const Tables& tables, TaskId task) {
  constexpr int64_t kLaunchNs = 200'000;
  const ScopeId launch = tables.tasks.launch[task];
  return launch != ScopeId::none && tables.tasks.start_ns[task] - tables.scopes.end_ns[launch] > kLaunchNs;
}

}  // namespace

Quality::Detail count_detail(const Tables& rank, Interval selected) {
  Quality::Detail detail;
  detail.light_ns = Coverage(light_gap_times(rank)).within_ns(selected);
  std::optional<int64_t> before_ns;
  std::map<StringId, DetailPrice> prices;
  const bool is_sampled = rank.quality.detail_every > 1;
  for (const StepRow& step : all_steps(rank)) {
    if (step.excluded || step.unfinished) continue;
    ++detail.steps;
    detail.detailed_steps += step.detailed || !is_sampled ? 1 : 0;
    accumulate(detail.steps_ns, step.end_ns - step.start_ns);
    if (is_sampled && !step.detailed && !step.warmup && !detail.first_light_step) {
      detail.first_light_step = step.index;
      detail.opening_steps = detail.detailed_steps;
    }
    if (detail.first_light_step && before_ns)
      accumulate(detail.between_ns, std::max<int64_t>(step.start_ns - *before_ns, 0));
    before_ns = step.end_ns;
    if (is_sampled && !step.warmup) prices[step.label].add(step.detailed, step.end_ns - step.start_ns);
  }
  for (auto& [label, price] : prices) detail.merge({.cost_ns = price.in_all_ns()});
  return detail;
}

Coverage light_time(const Tables& rank) {
  std::vector<Interval> times = light_gap_times(rank);
  if (rank.quality.detail_every <= 1) return Coverage(std::move(times));
  // From the end of the step before a run of light ones to the start of the step after it.
  int64_t before_ns = -kTimeLimitNs;
  bool is_light = false;
  for (const StepRow& step : all_steps(rank)) {
    if (is_light && step.detailed) times.back().end_ns = step.start_ns;
    if (!is_light && !step.detailed) times.push_back({before_ns, kTimeLimitNs});
    is_light = !step.detailed;
    before_ns = step.end_ns;
  }
  return Coverage(std::move(times));
}

void tell_light_from_detailed(Tables& rank, const Coverage& light, bool keeps_tasks) {
  const auto is_light = [&](const StepRow& step) {
    return !light.touching({step.start_ns, step.end_ns + 1}).empty();
  };
  const auto steps = static_cast<int64_t>(all_steps(rank).size());
  const auto light_steps = std::ranges::count_if(all_steps(rank), is_light);
  if (light_steps == 0 && rank.quality.detail_every <= 1) return;
  change_steps(rank, [&](StepRow& step) {
    step.detailed = !is_light(step);
    step.keeps_tasks = keeps_tasks;
  });
  rank.quality.detail_every = std::max<int64_t>(steps / std::max<int64_t>(steps - light_steps, 1), 2);
}

Coverage unseen_device_time(const Tables& tables) {
  std::vector<Interval> times = device_gap_times(tables);
  std::ranges::copy(light_gap_times(tables, Lacking::tasks), std::back_inserter(times));
  if (tables.quality.detail_every <= 1 || std::ranges::all_of(tables.steps, &StepRow::keeps_tasks))
    return Coverage(std::move(times));
  const std::vector<Interval> bounds = step_bounds(tables);
  const std::vector<TaskId> firsts = first_tasks(tables.tasks, bounds);
  for (size_t row = 0; row < bounds.size(); ++row) {
    // A back end that cannot rest has tasks in every step.
    if (tables.steps[row].detailed || firsts[row] != TaskId::none) continue;
    Interval& unseen =
        times.emplace_back(Interval{row > 0 ? bounds[row - 1].end_ns : -kTimeLimitNs, kTimeLimitNs});
    if (row + 1 == bounds.size()) continue;
    // The device may still be busy with a light step when the host begins the next.
    const TaskId next = firsts[row + 1];
    unseen.end_ns = next != TaskId::none && was_queued(tables, next) ? tables.tasks.start_ns[next]
                                                                     : bounds[row + 1].start_ns;
  }
  return Coverage(std::move(times));
}

}  // namespace opscope
