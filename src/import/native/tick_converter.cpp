#include "import/native/tick_converter.hpp"

#include <algorithm>

#include "model/tables.hpp"

namespace opscope {
namespace {

using Wide = __int128_t;

constexpr int kFractionBits = 40;
// A pair is good to some tens of nanoseconds, so close pairs would give a poor rate.
constexpr int64_t kLeastSpacingNs = 50'000'000;

int64_t limited(Wide time_ns) {
  return static_cast<int64_t>(std::clamp<Wide>(time_ns, 1 - kTimeLimitNs, kTimeLimitNs - 1));
}

Wide between_ns(const ClockPair& from, const ClockPair& to) {
  return Wide{to.monotonic_ns} - from.monotonic_ns;
}

std::vector<ClockPair> well_spaced(std::vector<ClockPair> pairs) {
  std::erase_if(pairs, [](const ClockPair& pair) { return pair.ticks == 0; });
  std::sort(pairs.begin(), pairs.end(),
            [](const ClockPair& a, const ClockPair& b) { return a.ticks < b.ticks; });
  std::vector<ClockPair> kept;
  for (const ClockPair& pair : pairs) {
    if (!kept.empty() && (pair.ticks == kept.back().ticks || between_ns(kept.back(), pair) <= 0)) continue;
    if (kept.size() >= 2 && between_ns(kept.end()[-2], kept.back()) < kLeastSpacingNs) kept.pop_back();
    kept.push_back(pair);
  }
  if (kept.size() >= 3 && between_ns(kept.end()[-2], kept.back()) < kLeastSpacingNs)
    kept.erase(kept.end() - 2);
  return kept;
}

}  // namespace

int64_t TickConverter::Segment::convert(uint64_t ticks) const {
  return limited(origin_ns +
                 (Wide{static_cast<int64_t>(ticks - origin_ticks)} * ns_per_tick >> kFractionBits));
}

TickConverter::TickConverter(std::vector<ClockPair> pairs) {
  pairs = well_spaced(std::move(pairs));
  calibrated_ = pairs.size() >= 2;
  const ClockPair first = pairs.empty() ? ClockPair{} : pairs.front();
  first_ = first;
  if (!calibrated_)
    segments_.push_back({0, 0, first.ticks, limited(first.realtime_ns), int64_t{1} << kFractionBits});
  for (size_t at = 0; at + 1 < pairs.size(); ++at) {
    const ClockPair& from = pairs[at];
    const ClockPair& to = pairs[at + 1];
    const Wide rate = (between_ns(from, to) << kFractionBits) / (to.ticks - from.ticks);
    segments_.push_back({from.ticks, to.ticks, from.ticks,
                         limited(first.realtime_ns + between_ns(first, from)), limited(rate)});
  }
  segments_.front().from_ticks = 0;
  segments_.back().to_ticks = UINT64_MAX;
  current_ = segments_.data();
}

int64_t TickConverter::from_monotonic(int64_t time_ns) const {
  return limited(Wide{time_ns} - first_.monotonic_ns + first_.realtime_ns);
}

int64_t TickConverter::to_monotonic(int64_t time_ns) const {
  return limited(Wide{time_ns} - first_.realtime_ns + first_.monotonic_ns);
}

void TickConverter::seek(uint64_t ticks) {
  current_ = &*std::partition_point(segments_.begin(), segments_.end() - 1,
                                    [&](const Segment& segment) { return segment.to_ticks <= ticks; });
}

}  // namespace opscope
