#include "model/rank_steps.hpp"

#include <set>

namespace opscope {
namespace {

class CensusTaker {
 public:
  explicit CensusTaker(const Tables& rank)
      : rank_(rank), steps_(rank.processes.size()), lasts_(rank.threads.size()) {
    census_.choice.is_sampled = rank.quality.detail_every > 1;
  }

  void add(const StepRow& step) {
    if (step.thread != ThreadId::none) follow_thread(step);
    if (step.unfinished) return;
    ++census_.finished;
    if (step.excluded && census_.selected == 0) begun_.insert(step.label);
    if (step.excluded) return;
    ++census_.selected;
    census_.whole += !step.bare || step.in_gap ? 1 : 0;
    census_.warm += step.warmup ? 0 : 1;
    if (census_.warm == 0) census_.end_of_warmup_ns = step.end_ns;
    if (!step.bare && !has_chosen_) choose_by(step);
  }

  StepCensus finish() && {
    for (const ThreadId id : rank_.threads.ids()) sit_out_until(id, kTimeLimitNs);
    if (census_.warm == 0) census_.end_of_warmup_ns.reset();
    for (const StringId label : begun_) census_.choice.begun_labels.emplace_back(rank_.strings[label]);
    std::ranges::sort(census_.choice.begun_labels);
    census_.choice.has_both = light_ > 0 && detailed_ > 0;
    census_.choice.goes_by_light = light_steps_suffice(light_, detailed_);
    return std::move(census_);
  }

 private:
  struct Last {
    uint64_t steps = 0;  // of its process, up to its own last
    int64_t end_ns = -kTimeLimitNs;
    std::vector<Interval>* away = nullptr;
  };

  void choose_by(const StepRow& step) {
    constexpr size_t kLeastOpening = 8;
    StepChoice& choice = census_.choice;
    choice.has_steps = true;
    choice.keeps_tasks = step.keeps_tasks;
    if (step.warmup) return;
    choice.has_warm = true;
    ++(step.detailed ? detailed_ : light_);
    choice.has_opening = choice.has_opening || (light_ == 0 && detailed_ >= kLeastOpening);
    has_chosen_ = !choice.is_sampled || (detailed_ > 0 && light_steps_suffice(light_, SIZE_MAX));
  }

  void follow_thread(const StepRow& step) {
    Last& last = lasts_[step.thread];
    if (last.away == nullptr) last.away = &census_.threads[step.thread];
    sit_out_until(step.thread, step.start_ns);
    last = {++steps_[rank_.threads[step.thread].process], step.end_ns, last.away};
  }

  void sit_out_until(ThreadId id, int64_t time_ns) {
    constexpr uint64_t kMostStepsSatOut = 16;
    const Last& last = lasts_[id];
    if (last.away != nullptr && steps_[rank_.threads[id].process] - last.steps > kMostStepsSatOut)
      last.away->push_back({last.end_ns, time_ns});
  }

  const Tables& rank_;
  StepCensus census_;
  Column<ProcessId, uint64_t> steps_;
  Column<ThreadId, Last> lasts_;
  std::set<StringId> begun_;
  size_t light_ = 0, detailed_ = 0;
  bool has_chosen_ = false;
};

}  // namespace

void sort_steps(Tables& rank) {
  std::ranges::stable_sort(rank.steps, {}, &StepRow::start_ns);
  rank.packed_steps.sort([](const StepRow& step) { return step.start_ns; });
}

void replace_steps(Tables& rank, PackedRows<StepRow> steps) {
  if (rank.is_outline()) {
    rank.packed_steps = std::move(steps);
  } else {
    rank.steps = steps.view().to_vector();
  }
  rank.census.reset();
  sort_steps(rank);
}

std::shared_ptr<const StepCensus> census_of(const Tables& rank) {
  if (rank.census) return rank.census;
  CensusTaker taker(rank);
  for (const StepRow& step : all_steps(rank)) taker.add(step);
  return std::make_shared<const StepCensus>(std::move(taker).finish());
}

}  // namespace opscope
