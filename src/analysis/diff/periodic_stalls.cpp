#include "analysis/diff/periodic_stalls.hpp"

#include <iterator>
#include <optional>

#include "analysis/median.hpp"

namespace opscope {
namespace {

using SlowStretches = std::vector<SlowStretch>;

bool are_alike(int64_t a_ns, int64_t b_ns) { return a_ns / 4 <= b_ns && b_ns / 4 <= a_ns; }

SlowStretches slow_stretches(std::span<const StepTime> steps) {
  std::vector<int64_t> times_ns;
  for (const StepTime& step : steps) times_ns.push_back(step.time_ns);
  const int64_t usual_ns = median(times_ns);
  const int64_t spread_ns = std::min(usual_ns - quantile(times_ns, 0.25), INT64_MAX / 8);
  const int64_t least_ns = std::max({usual_ns / 4, 8 * spread_ns, int64_t{1}});
  SlowStretches found;
  for (size_t at = 0; at < steps.size(); ++at) {
    const int64_t excess_ns = times_ns[at] - usual_ns;
    if (excess_ns < least_ns) continue;
    const bool goes_on = !found.empty() && found.back().place + found.back().steps == at &&
                         are_alike(excess_ns, times_ns[at - 1] - usual_ns);
    if (!goes_on) found.push_back({at});
    ++found.back().steps;
    found.back().excess_ns += std::min(excess_ns, INT64_MAX - found.back().excess_ns);
  }
  return found;
}

// The period, if the stalls keep roughly to one throughout the run.
std::optional<double> rough_period(const SlowStretches& stalls, std::span<const StepTime> steps) {
  if (stalls.size() < 2) return std::nullopt;
  std::vector<int64_t> gaps;
  for (size_t at = 1; at < stalls.size(); ++at)
    gaps.push_back(static_cast<int64_t>(stalls[at].place - stalls[at - 1].place));
  const int64_t period = median(gaps);
  // Stalls that go by the clock come a step earlier or later.
  const int64_t slack = stalls.size() > 3 ? period / 8 : 0;
  const auto even = std::ranges::count_if(gaps, [&](int64_t gap) { return std::abs(gap - period) <= slack; });
  if (period < 2 || 4 * even < 3 * std::ssize(gaps)) return std::nullopt;
  const auto reach = static_cast<size_t>(period + slack + 1);
  if (stalls.front().place > reach || steps.size() - stalls.back().place > reach) return std::nullopt;
  // Any two are evenly spaced, so they must be where a loop's counter would put them.
  const int64_t phase = steps[stalls.front().place].index % period;
  if (stalls.size() == 2 && phase > 1 && phase != period - 1) return std::nullopt;
  return static_cast<double>(stalls.back().place - stalls.front().place) / static_cast<double>(gaps.size());
}

// All the stalls of about one size. The very longest may be accidents, so each of the longest few is tried.
std::optional<StallSeries> series_by_size(const SlowStretches& left, std::span<const StepTime> steps) {
  constexpr size_t kMostTries = 4;
  SlowStretches longest(std::min(kMostTries, left.size()));
  std::ranges::partial_sort_copy(left, longest, std::greater(), &SlowStretch::excess_ns,
                                 &SlowStretch::excess_ns);
  for (const SlowStretch& sample : longest) {
    for (const int64_t factor : {16, 4, 2}) {
      StallSeries series;
      std::ranges::copy_if(left, std::back_inserter(series.stalls), [&](const SlowStretch& stall) {
        return stall.excess_ns >= sample.excess_ns / factor && stall.excess_ns / 2 <= sample.excess_ns;
      });
      // Two have no distances to agree, so their sizes must.
      if (series.stalls.size() == 2 && factor > 2) continue;
      if (const std::optional<double> period = rough_period(series.stalls, steps)) {
        series.period = *period;
        series.share = 1 / *period;
        return series;
      }
    }
  }
  return std::nullopt;
}

const SlowStretch* stretch_at(const SlowStretches& stretches, size_t place) {
  const auto found = std::ranges::lower_bound(stretches, place, {}, &SlowStretch::place);
  return found != stretches.end() && found->place == place ? &*found : nullptr;
}

// Those of `left` at exactly this distance, back from `last`. One that another series has taken fills its
// place too. None if chance would explain them, where `alike` stalls are scattered over the steps.
std::optional<StallSeries> series_ending_at(const SlowStretch& last, size_t period, const SlowStretches& left,
                                            const SlowStretches& all, double alike, size_t steps) {
  constexpr double kMostChance = 0.03;
  StallSeries series{.period = static_cast<double>(period)};
  size_t places = 0;
  for (; places * period <= last.place; ++places) {
    const size_t place = last.place - places * period;
    const SlowStretch* const own = stretch_at(left, place);
    if (own != nullptr ? !are_alike(own->excess_ns, last.excess_ns) : stretch_at(all, place) == nullptr)
      break;
    if (own != nullptr) series.stalls.push_back(*own);
  }
  const bool is_throughout = places * period >= last.place;
  const auto length = static_cast<double>(steps);
  const auto count = static_cast<double>(series.stalls.size());
  const double tries = series.period * (is_throughout ? series.period : length);
  if (count < 3 || tries * std::pow(alike / length, count) > kMostChance) return std::nullopt;
  std::ranges::reverse(series.stalls);
  series.share = count / (is_throughout ? static_cast<double>(places * period) : length);
  return series;
}

// The longest series that goes on until the run ends, among other stalls of its size or from a later start.
std::optional<StallSeries> series_by_distance(const SlowStretches& left, const SlowStretches& all,
                                              size_t steps) {
  constexpr size_t kMostLasts = 16, kMostBetween = 32;
  std::optional<StallSeries> best;
  for (size_t end = left.size(); end > 0 && end + kMostLasts > left.size(); --end) {
    const SlowStretch& last = left[end - 1];
    const auto alike = static_cast<double>(std::ranges::count_if(
        left, [&](const SlowStretch& stall) { return are_alike(stall.excess_ns, last.excess_ns); }));
    for (const SlowStretch& before : std::span(left).first(end - 1).last(std::min(end - 1, kMostBetween))) {
      const size_t period = last.place - before.place;
      if (last.place + period < steps) continue;
      std::optional<StallSeries> found = series_ending_at(last, period, left, all, alike, steps);
      if (found && (!best || found->stalls.size() > best->stalls.size())) best = std::move(found);
    }
  }
  return best;
}

}  // namespace

PeriodicStalls periodic_stalls(std::span<const StepTime> steps) {
  constexpr size_t kMostSeries = 4;
  const SlowStretches all = slow_stretches(steps);
  PeriodicStalls found{.strays = all};
  while (found.series.size() < kMostSeries) {
    std::optional<StallSeries> series = series_by_size(found.strays, steps);
    if (!series) series = series_by_distance(found.strays, all, steps.size());
    if (!series) break;
    std::erase_if(found.strays, [&](const SlowStretch& stall) {
      return stretch_at(series->stalls, stall.place) != nullptr;
    });
    // So far it is the share of steps at which a stall begins.
    double stalled = 0;
    for (const SlowStretch& stall : series->stalls) stalled += static_cast<double>(stall.steps);
    series->share *= stalled / static_cast<double>(series->stalls.size());
    found.series.push_back(std::move(*series));
  }
  return found;
}

}  // namespace opscope
