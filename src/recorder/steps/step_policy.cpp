#include "recorder/steps/step_policy.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace opscope::recorder {
namespace {

constexpr int kStepsAfterASlowOne = 3;
constexpr int64_t kMostTriggersInARow = 3;
// However long they and the start-up take: one to warm up, and enough for a replay.
constexpr int64_t kFirstStepsInFull = 5;
constexpr int kSlowerStepsForAChange = 5, kSlowerStepsForASureChange = 20;

bool take_one(std::atomic<int>& left) { return left > 0 && left-- > 0; }

}  // namespace

StepPolicy::StepPolicy(const Settings& settings, bool is_light)
    : skip_(settings.count("skip_steps")),
      count_(settings.count("record_steps")),
      detail_every_(settings.count("detail_every")) {
  if (const std::optional<Threshold> slow = settings.slow(); slow && settings.get("slow_scope").empty())
    judge_.emplace(*slow);
  if (const std::optional<int64_t> opening_ns = settings.opening_ns()) {
    governor_.emplace(*opening_ns, is_light, clock_ns(CLOCK_MONOTONIC));
  }
}

Gate StepPolicy::first_gate(const Settings& settings) { return StepPolicy(settings).between(); }

bool StepPolicy::accepts(Source source) {
  if (source > source_) {
    source_ = source;
    begun_ = 0;
    runtime_governs_ = false;
  }
  return source == source_;
}

bool StepPolicy::has_governed_steps() const {
  return has_turned_light() && begun_ - skip_ > kFirstStepsInFull;
}

Gate StepPolicy::tell_governor(Gate gate) {
  if (governor_ && governor_->is_on() != (gate == Gate::open))
    governor_->switch_detail(gate == Gate::open, clock_ns(CLOCK_MONOTONIC));
  return gate;
}

Gate StepPolicy::begin(int64_t index, bool runtime_chose) {
  const int64_t ordinal = begun_++;
  runtime_governs_ = runtime_governs_ || runtime_chose;
  if (governor_) governor_->count_step();
  if (ordinal < skip_ || (count_ > 0 && ordinal - skip_ >= count_)) return Gate::closed;
  if (governor_ && has_governed_steps()) {
    // The steps that follow triggers may add a quarter to the budget, and those after brief changes a
    // sixteenth.
    const int64_t period = governor_->period();
    const bool is_detailed = follows_a_trigger(4 * period * kStepsAfterASlowOne) || is_due(ordinal, period);
    return tell_governor(is_detailed ? Gate::open : Gate::light);
  }
  if (detail_every_ == 0) return tell_governor(Gate::open);
  // By index, so that all ranks choose alike, and the last of each N, so that it is not the warm-up step.
  const bool is_last = (index % detail_every_ + detail_every_) % detail_every_ == detail_every_ - 1;
  return follows_a_trigger(detail_every_) || is_last ? Gate::open : Gate::light;
}

std::optional<Gate> StepPolicy::begin_again(uint32_t flags) {
  if (!governor_ || !governor_->goes_by_clock()) return std::nullopt;
  governor_->count_step();
  return tell_governor((flags & format::Span::kLight) != 0 ? Gate::light : Gate::open);
}

// A job that is often slow must not be made slower still by detail in most of its steps.
bool StepPolicy::Trigger::fires(int64_t price_steps) {
  owed_steps = std::max<int64_t>(owed_steps - 1, 0);
  if (!is_pulled.exchange(false) || owed_steps > (kMostTriggersInARow - 1) * price_steps) return false;
  owed_steps += price_steps;
  return true;
}

bool StepPolicy::follows_a_trigger(int64_t price_steps) {
  constexpr int64_t kDearer = 4;
  price_steps = std::min(price_steps, INT64_MAX / kDearer / (kMostTriggersInARow + 1));
  const bool is_change = by_few_steps_.fires(kDearer * price_steps);
  has_seen_change_ = has_seen_change_ || is_change;
  if (sure_.fires(price_steps) || is_change) detail_left_ = kStepsAfterASlowOne;
  return detail_left_ > 0 && detail_left_-- > 0;
}

Gate StepPolicy::between() {
  if ((skip_ > 0 && begun_ <= skip_) || (count_ > 0 && begun_ - skip_ >= count_)) return Gate::closed;
  return tell_governor(detail_every_ > 0 || has_governed_steps() ? Gate::light : Gate::open);
}

std::optional<Gate> StepPolicy::observe(uint64_t detail_events) {
  if (!governor_ || runtime_governs_ || (skip_ > 0 && begun_ <= skip_)) return std::nullopt;
  governor_->observe(detail_events, clock_ns(CLOCK_MONOTONIC));
  if (!governor_->goes_by_clock()) return std::nullopt;
  return tell_governor(governor_->is_in_burst() ? Gate::open : Gate::resting);
}

uint32_t StepPolicy::flags_of(Gate gate) const {
  if (gate == Gate::open) return detail_every_ > 0 ? format::Span::kDetailed : 0;
  return governor_ ? format::Span::kLight : 0;
}

// Steps that have become slower are worth a look before the next one that is due.
void StepPolicy::look_for_change(const format::Span& step, int64_t duration_ns) {
  slower_in_a_row_ = change_judge_.is_slow(step.site, duration_ns) ? slower_in_a_row_ + 1 : 0;
  if (slower_in_a_row_ == 0) has_seen_change_ = false;
  if (slower_in_a_row_ == kSlowerStepsForAChange) by_few_steps_.is_pulled = true;
  if (slower_in_a_row_ == kSlowerStepsForASureChange && !has_seen_change_) sure_.is_pulled = true;
}

void StepPolicy::trigger() {
  keep_left_ = kStepsAfterASlowOne;
  sure_.is_pulled = true;
}

std::optional<StepPolicy::Stretch> StepPolicy::end(format::Span& step, uint64_t end_ticks,
                                                   double ns_per_tick) {
  using format::Span;
  const uint64_t before_ticks = last_start_ticks_.exchange(step.begin_ticks);
  const auto duration_ns =
      static_cast<int64_t>(static_cast<double>(end_ticks - step.begin_ticks) * ns_per_tick);
  // Detail slows a step, so such steps are compared among themselves, and set off no more detail.
  const bool is_detailed =
      (step.flags & Span::kDetailed) != 0 || (is_governed() && (step.flags & Span::kLight) == 0);
  if ((step.flags & (Span::kLight | Span::kExtends)) == Span::kLight) look_for_change(step, duration_ns);
  if (judge_ && (step.flags & (Span::kWarmup | Span::kExtends)) == 0 &&
      judge_->is_slow(is_detailed ? ~step.site : step.site, duration_ns)) {
    step.flags |= Span::kSlow;
    keep_left_ = kStepsAfterASlowOne;
    if (!is_detailed) trigger();
    return Stretch{before_ticks != 0 ? before_ticks : step.begin_ticks, end_ticks};
  }
  return take_one(keep_left_) ? std::optional(Stretch{step.begin_ticks, end_ticks}) : std::nullopt;
}

}  // namespace opscope::recorder
