#include "recorder/step_policy.hpp"

#include <algorithm>

namespace opscope::recorder {
namespace {

constexpr int kStepsAfterASlowOne = 3;
constexpr int64_t kMostTriggersInARow = 3;

bool take_one(std::atomic<int>& left) { return left > 0 && left-- > 0; }

}  // namespace

StepPolicy::StepPolicy(const Settings& settings)
    : skip_(settings.count("skip_steps")),
      count_(settings.count("record_steps")),
      detail_every_(settings.count("detail_every")) {
  if (const std::optional<Threshold> slow = settings.slow(); slow && settings.get("slow_scope").empty())
    judge_.emplace(*slow);
}

Gate StepPolicy::first_gate(const Settings& settings) { return StepPolicy(settings).between(); }

bool StepPolicy::accepts(Source source) {
  if (source > source_) {
    source_ = source;
    begun_ = 0;
  }
  return source == source_;
}

Gate StepPolicy::begin(int64_t index) {
  const int64_t ordinal = begun_++;
  if (ordinal < skip_ || (count_ > 0 && ordinal - skip_ >= count_)) return Gate::closed;
  if (detail_every_ == 0) return Gate::open;
  // By index, so that all ranks choose alike, and the last of each N, so that it is not the warm-up step.
  const bool is_due = (index % detail_every_ + detail_every_) % detail_every_ == detail_every_ - 1;
  return follows_a_trigger() || is_due ? Gate::open : Gate::light;
}

// A job that is often slow must not be made slower still by detail in most of its steps.
bool StepPolicy::follows_a_trigger() {
  const int64_t price_steps = std::min(detail_every_, INT64_MAX / (kMostTriggersInARow + 1));
  owed_steps_ = std::max<int64_t>(owed_steps_ - 1, 0);
  if (is_triggered_.exchange(false) && owed_steps_ <= (kMostTriggersInARow - 1) * price_steps) {
    owed_steps_ += price_steps;
    detail_left_ = kStepsAfterASlowOne;
  }
  return detail_left_ > 0 && detail_left_-- > 0;
}

Gate StepPolicy::between() const {
  if ((skip_ > 0 && begun_ <= skip_) || (count_ > 0 && begun_ - skip_ >= count_)) return Gate::closed;
  return detail_every_ > 0 ? Gate::light : Gate::open;
}

void StepPolicy::trigger() {
  keep_left_ = kStepsAfterASlowOne;
  is_triggered_ = true;
}

std::optional<StepPolicy::Stretch> StepPolicy::end(format::Span& step, uint64_t end_ticks,
                                                   double ns_per_tick) {
  using format::Span;
  const uint64_t before_ticks = last_start_ticks_.exchange(step.begin_ticks);
  const auto duration_ns =
      static_cast<int64_t>(static_cast<double>(end_ticks - step.begin_ticks) * ns_per_tick);
  // Detail slows a step, so such steps are compared among themselves, and set off no more detail.
  const bool is_detailed = (step.flags & Span::kDetailed) != 0;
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
