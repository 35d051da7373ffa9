#include "recorder/steps/governor.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace opscope::recorder {
namespace {

// An event costs the program up to a microsecond, and the trace about four bytes.
constexpr double kEventsPerNs = 1000 / 1e9;
// A program that is within this many budgets keeps all of its detail.
constexpr int64_t kLeastPeriod = 4;
constexpr double kEventsForASwitch = 500;
constexpr int64_t kLeastBurstNs = 250'000'000;

}  // namespace

Governor::Governor(int64_t opening_ns, bool opening_is_spent, int64_t now_ns)
    : opening_ns_(opening_ns),
      opening_left_ns_(opening_is_spent ? 0 : opening_ns),
      observed_ns_(now_ns),
      period_(64 * kLeastPeriod),
      is_on_(!opening_is_spent),
      on_since_ns_(now_ns),
      last_step_ns_(now_ns) {}

void Governor::observe(uint64_t events, int64_t now_ns) {
  const auto more = static_cast<double>(events - std::exchange(events_seen_, events));
  const int64_t elapsed_ns = now_ns - std::exchange(observed_ns_, now_ns);
  if (std::exchange(has_new_steps_, false)) {
    last_pause_ns_ = now_ns - std::exchange(last_step_ns_, now_ns);
    has_had_steps_ = true;
    goes_by_clock_ = false;
  }
  if (is_spent()) {
    recent_events_ += more;
  } else {
    spend_opening(more, elapsed_ns);
    on_since_ns_ = now_ns;
  }
  if (is_spent()) follow_clock(now_ns);
}

// Only busy time counts, so a slow start or an idle server does not use it up.
void Governor::spend_opening(double events, int64_t elapsed_ns) {
  if (events <= (kLeastPeriod - 1) * kEventsPerNs * static_cast<double>(elapsed_ns)) return;
  opening_left_ns_ -= elapsed_ns;
  recent_events_ += events;
  recent_ns_ += static_cast<double>(elapsed_ns);
  if (!is_spent()) return;
  // It counts as one burst, so that later detail soon outweighs it.
  recent_events_ *= kLeastBurstNs / recent_ns_;
  recent_ns_ = kLeastBurstNs;
  choose_period();
}

void Governor::follow_clock(int64_t now_ns) {
  if (has_had_steps_ && now_ns - last_step_ns_ < std::max(opening_ns_, 10 * last_pause_ns_)) return;
  const bool begins = !std::exchange(goes_by_clock_, true);
  if (!begins && now_ns < next_switch_ns_) return;
  is_in_burst_ = !begins && !is_in_burst_;
  // Each switch leaves a record that is never rotated away, so they are rare.
  const int64_t burst_ns = std::max(kLeastBurstNs, opening_ns_ / period_);
  next_switch_ns_ = now_ns + (is_in_burst_ ? burst_ns - kLeastBurstNs / 2 : burst_ns * (period_ - 1));
}

void Governor::switch_detail(bool is_on, int64_t now_ns) {
  if (std::exchange(is_on_, is_on) == is_on || !is_spent()) return;
  if (!is_on) {
    recent_ns_ += static_cast<double>(now_ns - on_since_ns_);
    recent_events_ += kEventsForASwitch;
    return;
  }
  // By now the events of the last detail have been seen.
  choose_period();
  recent_events_ /= 2;
  recent_ns_ /= 2;
  on_since_ns_ = now_ns;
}

void Governor::choose_period() {
  if (recent_ns_ <= 0) return;
  const double budgets =
      std::clamp<double>(recent_events_ / recent_ns_ / kEventsPerNs, kLeastPeriod, 1 << 24);
  period_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(budgets)));
}

// From the longest stretch of steps down, a hash of each stretch's number chooses one of its halves.
bool is_due(int64_t ordinal, int64_t period) {
  const auto number = static_cast<uint64_t>(ordinal);
  for (int level = 0; (int64_t{1} << level) < period; ++level) {
    uint64_t hash = ((number >> (level + 1)) * 64 + level) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    if (hash >> 63 != (number >> level & 1)) return false;
  }
  return true;
}

}  // namespace opscope::recorder
