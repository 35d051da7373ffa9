#include "analysis/steps/step_sample.hpp"

#include <bit>
#include <queue>

#include "analysis/durations.hpp"
#include "analysis/findings/slow_steps.hpp"
#include "model/rank_steps.hpp"

namespace opscope {
namespace {

// Over all ranks. A judged step takes about a kilobyte, and so do three collectives.
constexpr uint64_t kMostJudgedSteps = 3 << 16, kCollectivesAStep = 3;
constexpr uint64_t kLeastSampledSteps = 32;  // of a rank
constexpr uint64_t kMostSlowSteps = 1 << 13, kLeastSlowSteps = 8;
// A host may be a few steps ahead of its device.
constexpr size_t kStepsAroundSlow = 3;

// One stretch of so many steps in each `period` stretches, at a place that follows no pattern.
struct Stretches {
  uint64_t steps = 0, period = 1;

  bool holds(uint64_t step) const {
    const uint64_t stretch = step / steps, round = stretch / period;
    return stretch % period == (round * 0x9E3779B97F4A7C15 >> 32) % period;
  }
};

Stretches stretches_for(const JobLength& job) {
  const uint64_t of_rank = job.whole_steps / job.ranks;
  const uint64_t period =
      std::min((job.whole_steps + job.collectives / kCollectivesAStep) / (kMostJudgedSteps / 2) + 1,
               std::max<uint64_t>(of_rank / kLeastSampledSteps, 1));
  // Each stretch costs each rank a reading, which for a short rank is of all of it.
  const uint64_t count = std::clamp<uint64_t>(2048 / job.ranks, 2, 16);
  return {std::clamp<uint64_t>(of_rank / period / count, 8, 1024), period};
}

class Sampler {
 public:
  Sampler(const Trace& trace, size_t place)
      : trace_(trace),
        place_(place),
        steps_(all_steps(trace.ranks[place])),
        choice_(choose_steps(trace.ranks[place]).both_kinds()),
        stretches_(stretches_for(trace.length)) {}

  StepSample take() && {
    measure();
    find_slowest();
    for (const Interval time : time_of(stretches_, swaying_)) add_pieces(time, sample_.even);
    if (slowest_.empty()) return std::move(sample_);
    std::vector<Interval> times = time_of({stretches_.steps, 4 * stretches_.period}, {});
    for (const size_t row : slowest_) {
      const int64_t start_ns = steps_[row - std::min(row, kStepsAroundSlow)].start_ns;
      times.push_back({start_ns, steps_[std::min(row + kStepsAroundSlow, steps_.size() - 1)].end_ns + 1});
    }
    sample_.slow_time = Coverage(std::move(times));
    for (const Stretch& stretch : trace_.ranks[place_].stretches) {
      const Window window = stretch.window;
      const std::span<const Interval> in = sample_.slow_time.touching({window.start_ns, window.end_ns});
      if (!in.empty()) add_pieces(window.clip({in.front().start_ns, in.back().end_ns}), sample_.slow);
    }
    return std::move(sample_);
  }

 private:
  static bool has_events(const StepRow& step) {
    return !step.excluded && !step.unfinished && (!step.bare || step.in_gap);
  }

  // Calls visit(row, step, its time on the host since the end of the one before).
  template <typename Visit>
  void for_each_usual(Visit visit) const {
    std::optional<StepRow> before;
    for (size_t row = 0; row < steps_.size(); ++row) {
      const StepRow& step = steps_[row];
      const bool follows = before && before->index + 1 == step.index && before->end_ns <= step.start_ns;
      if (has_events(step) && choice_.is_usual(step))
        visit(row, step, step.end_ns - (follows ? before->end_ns : step.start_ns));
      before = step;
    }
  }

  void measure() {
    std::map<std::pair<StringId, bool>, Durations> turns;
    NumberRange indexes{INT64_MAX, INT64_MIN};
    for_each_usual([&](size_t /*row*/, const StepRow& step, int64_t turn_ns) {
      turns[{step.label, step.detailed}].add(turn_ns);
      indexes = {std::min(indexes.first, step.index), std::max(indexes.last, step.index)};
      ++sample_.run_steps;
      accumulate(sample_.run_ns, turn_ns);
    });
    for (const auto& [kind, durations] : turns) medians_ns_[kind] = durations.percentiles().p50_ns;
    // Ranks that began at different steps agree on those only by their numbers.
    goes_by_index_ =
        static_cast<uint64_t>(indexes.last) - static_cast<uint64_t>(indexes.first) > sample_.run_steps / 2 &&
        static_cast<uint64_t>(indexes.last) - static_cast<uint64_t>(indexes.first) < sample_.run_steps * 2;
  }

  void find_slowest() {
    using Slow = std::pair<int64_t, size_t>;
    std::priority_queue<Slow, std::vector<Slow>, std::greater<>> slowest;
    for_each_usual([&](size_t row, const StepRow& step, int64_t turn_ns) {
      const int64_t median_ns = medians_ns_[{step.label, step.detailed}];
      if (turn_ns - median_ns < least_slow_excess_ns(median_ns)) return;
      slowest.emplace(turn_ns - median_ns, row);
      if (slowest.size() <= std::max(kMostSlowSteps / trace_.length.ranks, kLeastSlowSteps)) return;
      slowest.pop();
      sample_.has_all_slow = false;
    });
    constexpr int64_t kSwayOneIn = 50;
    for (; !slowest.empty(); slowest.pop()) {
      const auto [excess_ns, row] = slowest.top();
      slowest_.push_back(row);
      if (stretches_.period > 1 &&
          excess_ns > sample_.run_ns / static_cast<int64_t>(stretches_.period) / kSwayOneIn)
        swaying_.push_back(row);
    }
    std::ranges::sort(slowest_);
    std::ranges::sort(swaying_);
  }

  // Each run of steps lasts until the next step begins. The first steps are always among them.
  std::vector<Interval> time_of(Stretches stretches, const std::vector<size_t>& left_out) const {
    std::vector<Interval> times;
    bool is_in = false;
    for (size_t row = 0; row < steps_.size(); ++row) {
      const StepRow& step = steps_[row];
      const bool is_wanted =
          has_events(step) &&
          (row < 2 || stretches.holds(goes_by_index_ ? static_cast<uint64_t>(step.index) : row)) &&
          !std::ranges::binary_search(left_out, row);
      if (is_wanted && !is_in)
        times.push_back({row > 0 ? step.start_ns : 1 - kTimeLimitNs, kTimeLimitNs - 1});
      if (!is_wanted && is_in) times.back().end_ns = step.start_ns;
      is_in = is_wanted;
    }
    return times;
  }

  void add_pieces(Interval time, std::vector<Piece>& pieces) const {
    if (time.length_ns() <= 0) return;
    std::ranges::copy(pieces_of(trace_, place_, {time.start_ns, time.end_ns - 1}),
                      std::back_inserter(pieces));
  }

  const Trace& trace_;
  size_t place_;
  RowView<StepRow> steps_;
  StepChoice choice_;
  Stretches stretches_;
  bool goes_by_index_ = false;
  std::map<std::pair<StringId, bool>, int64_t> medians_ns_;  // by label, and whether detailed
  std::vector<size_t> slowest_;
  std::vector<size_t> swaying_;  // those of them that would by themselves sway the even sample
  StepSample sample_;
};

}  // namespace

bool is_judged_by_sample(const Trace& trace, const Tables& rank) {
  const JobLength& job = trace.length;
  return rank.is_outline() && job.steps > 2 * kLeastSampledSteps * job.ranks &&
         job.steps + job.collectives / kCollectivesAStep > kMostJudgedSteps && census_of(rank)->selected > 0;
}

StepSample sample_steps(const Trace& trace, size_t place) { return Sampler(trace, place).take(); }

std::vector<Piece> judged_pieces(const Trace& trace) {
  std::vector<Piece> pieces = pieces_of(trace);
  std::erase_if(pieces, [&](const Piece& piece) { return is_judged_by_sample(trace, *piece.rank); });
  for (size_t place = 0; place < trace.ranks.size(); ++place) {
    if (is_judged_by_sample(trace, trace.ranks[place]))
      std::ranges::copy(sample_steps(trace, place).even, std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace opscope
