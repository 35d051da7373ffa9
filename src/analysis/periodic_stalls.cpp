#include "analysis/periodic_stalls.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

bool come_evenly(const std::vector<int64_t>& places, std::span<const StepTime> steps) {
  if (places.size() < 2) return false;
  std::vector<int64_t> gaps;
  for (size_t at = 1; at < places.size(); ++at) gaps.push_back(places[at] - places[at - 1]);
  const int64_t period = median(gaps);
  // Stalls that go by the clock come a step earlier or later.
  const int64_t slack = places.size() > 3 ? period / 8 : 0;
  const auto even = std::ranges::count_if(gaps, [&](int64_t gap) { return std::abs(gap - period) <= slack; });
  if (period < 2 || 4 * even < 3 * std::ssize(gaps)) return false;
  if (places.front() > period + slack + 1 || std::ssize(steps) - places.back() > period + slack + 1)
    return false;
  if (places.size() > 2) return true;
  // Any two are evenly spaced, so they must be where a loop's counter would put them.
  const int64_t phase = steps[static_cast<size_t>(places.front())].index % period;
  return phase <= 1 || phase == period - 1;
}

}  // namespace

std::vector<bool> periodic_stalls(std::span<const StepTime> steps) {
  constexpr size_t kMostTries = 4;
  std::vector<bool> marks(steps.size());
  std::vector<int64_t> times_ns;
  for (const StepTime& step : steps) times_ns.push_back(step.time_ns);
  const int64_t usual_ns = median(times_ns);
  const int64_t spread_ns = std::min(usual_ns - quantile(times_ns, 0.25), INT64_MAX / 8);
  const int64_t least_ns = std::max({usual_ns / 4, 8 * spread_ns, int64_t{1}});
  std::ranges::sort(times_ns, std::greater());
  // The very longest may be accidents, so each of the longest few is tried as the size of a stall.
  for (size_t attempt = 0; attempt < std::min(kMostTries, steps.size()); ++attempt) {
    const int64_t size_ns = times_ns[attempt] - usual_ns;
    if (size_ns < least_ns) break;
    std::vector<int64_t> places;
    for (size_t at = 0; at < steps.size(); ++at) {
      const int64_t excess_ns = steps[at].time_ns - usual_ns;
      if (excess_ns >= size_ns / 2 && excess_ns / 2 <= size_ns) places.push_back(static_cast<int64_t>(at));
    }
    if (!come_evenly(places, steps)) continue;
    for (const int64_t place : places) marks[static_cast<size_t>(place)] = true;
    break;
  }
  return marks;
}

}  // namespace opscope
