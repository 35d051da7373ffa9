#include "analysis/steps/step_totals.hpp"

#include "model/packed/row_packing.hpp"

namespace opscope {

template struct RowPage<StepSplit>;

namespace {

constexpr std::array<std::string_view, 3> kPhaseNames = {"interval", "forward_backward", "tail"};

StepStatistics::Phase& phase_named(StepStatistics& sums, std::string_view name, bool is_collective) {
  const auto known = std::ranges::find_if(sums.phases, [&](const StepStatistics::Phase& phase) {
    return phase.is_collective == is_collective && phase.name == name;
  });
  return known != sums.phases.end()
             ? *known
             : sums.phases.emplace_back(StepStatistics::Phase{std::string(name), is_collective});
}

StepStatistics statistics_of(std::string_view label, StepTotals::Tally steps, StepTotals::Tally warmup) {
  if (steps.sums.steps == 0) steps = std::exchange(warmup, {});
  StepStatistics result = std::move(steps.sums);
  result.label = label;
  result.percentiles = steps.durations.percentiles();
  result.warmup_steps = warmup.sums.steps;
  result.warmup_ns = warmup.sums.total_ns;
  std::ranges::stable_sort(result.phases, {}, [](const StepStatistics::Phase& phase) {
    return std::pair(phase.is_collective, phase.is_collective ? -phase.total_ns : 0);
  });
  return result;
}

}  // namespace

void StepTotals::Tally::add(const StepSplit& step) {
  ++sums.steps;
  durations.add(step.duration_ns);
  accumulate(sums.total_ns, step.duration_ns);
  sums.bare_steps += step.bare ? 1 : 0;
  accumulate(sums.bare_ns, step.bare ? step.duration_ns : 0);
  sums.gap_steps += step.in_gap ? 1 : 0;
  accumulate(sums.gap_ns, step.in_gap ? step.duration_ns : 0);
  slow_steps += step.slow ? 1 : 0;
  for (size_t part = 0; part < kPartCount; ++part) accumulate(sums.parts_ns[part], step.parts_ns[part]);
  if (step.duration_ns > slowest_ns) {
    slowest_ns = step.duration_ns;
    sums.slowest_rank = step.rank;
    sums.slowest_index = step.index;
  }
  const auto add_phase = [&](std::string_view name, int64_t duration_ns) {
    StepStatistics::Phase& phase = phase_named(sums, name, false);
    phase.durations.add(duration_ns);
    accumulate(phase.total_ns, duration_ns);
  };
  if (step.phases) {
    add_phase(kPhaseNames[0], step.phases->interval_ns);
    add_phase(kPhaseNames[1], step.phases->forward_backward_ns);
    add_phase(kPhaseNames[2], step.phases->tail_ns);
  }
  for (const StepCollective& some : step.collectives) {
    StepStatistics::Phase& phase = phase_named(sums, some.name, true);
    phase.durations.merge(some.durations);
    accumulate(phase.total_ns, some.total_ns);
  }
}

void StepTotals::Tally::merge(const Tally& other) {
  using Sums = StepStatistics;
  for (const auto count : {&Sums::steps, &Sums::bare_steps, &Sums::gap_steps})
    sums.*count += other.sums.*count;
  for (const auto time_ns : {&Sums::total_ns, &Sums::bare_ns, &Sums::gap_ns})
    accumulate(sums.*time_ns, other.sums.*time_ns);
  for (size_t part = 0; part < kPartCount; ++part) accumulate(sums.parts_ns[part], other.sums.parts_ns[part]);
  durations.merge(other.durations);
  slow_steps += other.slow_steps;
  if (std::pair(other.slowest_ns, sums.slowest_rank) > std::pair(slowest_ns, other.sums.slowest_rank)) {
    slowest_ns = other.slowest_ns;
    sums.slowest_rank = other.sums.slowest_rank;
    sums.slowest_index = other.sums.slowest_index;
  }
  for (const Sums::Phase& more : other.sums.phases) {
    Sums::Phase& phase = phase_named(sums, more.name, more.is_collective);
    phase.durations.merge(more.durations);
    accumulate(phase.total_ns, more.total_ns);
  }
}

std::vector<StepStatistics> StepTotals::statistics(WhichSteps which) const {
  const bool has_light = std::ranges::any_of(
      tallies, [](const auto& entry) { return !entry.first.detailed && !entry.first.warmup; });
  std::map<std::string_view, std::array<Tally, 2>> by_label;
  for (const auto& [kind, tally] : tallies) {
    if ((kind.detailed && has_light) == (which == WhichSteps::detailed))
      by_label[kind.label][kind.warmup ? 1 : 0].merge(tally);
  }
  std::vector<StepStatistics> labels;
  labels.reserve(by_label.size());
  for (auto& [label, both] : by_label)
    labels.push_back(statistics_of(label, std::move(both[0]), std::move(both[1])));
  std::ranges::stable_sort(labels, std::greater(), &StepStatistics::total_ns);
  return labels;
}

void StepTotals::fold_labels(const LargeFamilies& others) {
  families.fold(
      others, tallies, [](auto& kind) -> auto& { return kind.label; }, std::mem_fn(&Tally::merge));
}

void StepTotals::merge(const StepTotals& other) {
  for (const auto& [kind, tally] : other.tallies) tallies[kind].merge(tally);
  fold_labels(other.families);
  steps += other.steps;
  least_rank = std::min(least_rank, other.least_rank);
  most_rank = std::max(most_rank, other.most_rank);
  accumulate(between_ns, other.between_ns);
  accumulate(turns_ns, other.turns_ns);
  const auto added = unfinished.insert(unfinished.end(), other.unfinished.begin(), other.unfinished.end());
  std::ranges::inplace_merge(unfinished, added, {}, &StepsResult::Unfinished::rank);
  has_device = has_device || other.has_device;
  splits_light_steps = splits_light_steps || other.splits_light_steps;
}

std::optional<StepTotals> StepCollector::add(const Piece& piece, StepsResult steps) {
  // A piece may not see that a step's tasks go on in a later one.
  constexpr size_t kLeastOpen = 2048;
  open_.merge(std::move(steps));
  if (!piece.ends_its_rank) {
    const auto whole =
        static_cast<size_t>(std::ranges::find_if(open_.rows, &StepSplit::goes_on) - open_.rows.begin());
    take_first(std::min(whole, open_.rows.size() - std::min(open_.rows.size(), kLeastOpen)));
    return std::nullopt;
  }
  take_first(open_.rows.size());
  of_rank_.unfinished = std::move(open_.unfinished);
  of_rank_.has_device = open_.has_device;
  of_rank_.splits_light_steps = open_.splits_light_steps;
  open_ = {};
  last_.reset();
  all_.totals.merge(of_rank_);
  return std::exchange(of_rank_, {});
}

void StepCollector::take_first(size_t count) {
  const StepSplit* before = last_ ? &*last_ : nullptr;
  StepTotals::Tally* tally = nullptr;
  for (const StepSplit& step : std::span(open_.rows).first(count)) {
    if (tally == nullptr || std::tie(step.label, step.detailed, step.warmup) !=
                                std::tie(before->label, before->detailed, before->warmup))
      tally = &of_rank_.tallies[{step.label, step.detailed, step.warmup}];
    tally->add(step);
    of_rank_.least_rank = of_rank_.most_rank = step.rank;
    if (before != nullptr && before->index + 1 == step.index && !before->warmup && !step.follows_a_gap) {
      const int64_t gap_ns = std::max<int64_t>(step.start_ns - before->start_ns - before->duration_ns, 0);
      accumulate(of_rank_.between_ns, gap_ns);
      accumulate(of_rank_.turns_ns, gap_ns);
      accumulate(of_rank_.turns_ns, step.duration_ns);
    }
    if (keeps_rows_) all_.rows.push_back(step);
    before = &step;
  }
  of_rank_.steps += count;
  of_rank_.fold_labels({});
  if (count > 0) last_ = open_.rows[count - 1];
  open_.rows.erase(open_.rows.begin(), open_.rows.begin() + static_cast<ptrdiff_t>(count));
}

AllSteps split_all_steps(const Trace& trace) {
  StepCollector collector(StepCollector::Rows::kept);
  fold_pieces(pieces_of(trace), analyse_steps,
              [&](const Piece& piece, StepsResult steps) { collector.add(piece, std::move(steps)); });
  return std::move(collector).finish();
}

}  // namespace opscope
