#include "analysis/diff/label_steps.hpp"

namespace opscope {
namespace {

// Of a label over all ranks, and on each at the least.
constexpr uint64_t kMostLabelRows = 1 << 17, kLeastRankRows = 128;

void add_to_rows(LabelSteps& label, const StepSplit& step, const StepSplit* before) {
  if (label.rows.empty() || label.rows.back().steps == label.steps_a_row)
    label.rows.push_back({step.index, step.host_start_ns});
  LabelSteps::Row& row = label.rows.back();
  row.last_start_ns = step.host_start_ns;
  ++row.steps;
  accumulate(row.duration_ns, step.duration_ns);
  accumulate(row.turns_ns, step.duration_ns);
  // What follows warm-up may be more of it.
  if (before == nullptr || !before->warmup)
    accumulate(row.turns_ns,
               std::max(turn_of(step, before).duration_ns - step.duration_ns, step.renumbered_after_ns));
  for (size_t part = 0; part < kPartCount; ++part) accumulate(row.parts_ns[part], step.parts_ns[part]);
}

}  // namespace

uint64_t LabelSteps::plain_rows() const {
  uint64_t count = rows.size();
  for (const StallSeries& series : stalls.series) {
    for (const SlowStretch& stall : series.stalls) count -= stall.steps;
  }
  return count;
}

const LabelSteps::Row* LabelSteps::row_at(int64_t host_start_ns) const {
  const auto found = std::ranges::lower_bound(rows, host_start_ns, {}, &Row::last_start_ns);
  return found != rows.end() && found->first_start_ns <= host_start_ns ? &*found : nullptr;
}

std::map<int32_t, StepsByLabel> usual_steps(const AllSteps& all,
                                            const std::map<int32_t, StepChoice>& choices) {
  std::map<int32_t, StepsByLabel> ranks;
  for (const auto& entry : choices) ranks[entry.first];
  for (const StepSplit& step : all.rows) {
    if (choices.at(step.rank).is_usual(step)) ++ranks[step.rank][step.label].steps;
  }
  const uint64_t most_rows = std::max(kMostLabelRows / ranks.size(), kLeastRankRows);
  std::optional<StepSplit> before;
  for (const StepSplit& step : all.rows) {
    if (choices.at(step.rank).is_usual(step)) {
      LabelSteps& label = ranks[step.rank][step.label];
      label.steps_a_row = static_cast<int64_t>((label.steps + most_rows - 1) / most_rows);
      add_to_rows(label, step, before && before->rank == step.rank ? &*before : nullptr);
    }
    before = step;
  }
  for (auto& [rank, labels] : ranks) {
    for (auto& [name, label] : labels) {
      std::vector<StepTime> turns;
      turns.reserve(label.rows.size());
      for (const LabelSteps::Row& row : label.rows)
        turns.push_back({row.index / label.steps_a_row, row.turns_ns / row.steps});
      label.stalls = periodic_stalls(turns);
    }
  }
  return ranks;
}

}  // namespace opscope
