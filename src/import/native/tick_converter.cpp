#include "import/native/tick_converter.hpp"

#include <algorithm>

namespace opscope {
namespace {

using Wide = __int128_t;

// A pair is good to some tens of nanoseconds, so close pairs would give a poor rate.
constexpr int64_t kLeastSpacingNs = 50'000'000;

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

std::shared_ptr<const TickConverter::Segments> TickConverter::fit(std::vector<ClockPair> pairs) {
  pairs = well_spaced(std::move(pairs));
  const ClockPair first = pairs.empty() ? ClockPair{} : pairs.front();
  std::vector<Segment> segments;
  if (pairs.size() < 2)
    segments.push_back({0, 0, first.ticks, limited(first.realtime_ns), int64_t{1} << kFractionBits});
  for (size_t at = 0; at + 1 < pairs.size(); ++at) {
    const ClockPair& from = pairs[at];
    const ClockPair& to = pairs[at + 1];
    const Wide rate = (between_ns(from, to) << kFractionBits) / (to.ticks - from.ticks);
    segments.push_back({from.ticks, to.ticks, from.ticks,
                        limited(first.realtime_ns + between_ns(first, from)), limited(rate)});
  }
  segments.front().from_ticks = 0;
  segments.back().to_ticks = UINT64_MAX;
  return std::make_shared<const Segments>(Segments{std::move(segments), pairs.size() >= 2, first});
}

int64_t TickConverter::from_monotonic(int64_t time_ns) const {
  return limited(Wide{time_ns} - segments_->first.monotonic_ns + segments_->first.realtime_ns);
}

int64_t TickConverter::to_monotonic(int64_t time_ns) const {
  return limited(Wide{time_ns} - segments_->first.realtime_ns + segments_->first.monotonic_ns);
}

void TickConverter::seek(uint64_t ticks) {
  current_ = *std::partition_point(segments_->all.begin(), segments_->all.end() - 1,
                                   [&](const Segment& segment) { return segment.to_ticks <= ticks; });
}

}  // namespace opscope
