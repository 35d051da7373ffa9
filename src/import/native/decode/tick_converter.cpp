#include "import/native/decode/tick_converter.hpp"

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

std::shared_ptr<const TickConverter::Rates> TickConverter::fit(std::vector<ClockPair> pairs) {
  pairs = well_spaced(std::move(pairs));
  const ClockPair first = pairs.empty() ? ClockPair{} : pairs.front();
  std::vector<Rate> rates;
  if (pairs.size() < 2)
    rates.push_back({0, 0, first.ticks, limited(first.realtime_ns), int64_t{1} << kFractionBits});
  for (size_t at = 0; at + 1 < pairs.size(); ++at) {
    const ClockPair& from = pairs[at];
    const ClockPair& to = pairs[at + 1];
    const Wide rate = (between_ns(from, to) << kFractionBits) / (to.ticks - from.ticks);
    rates.push_back({from.ticks, to.ticks, from.ticks, limited(first.realtime_ns + between_ns(first, from)),
                     limited(rate)});
  }
  rates.front().from_ticks = 0;
  rates.back().to_ticks = UINT64_MAX;
  return std::make_shared<const Rates>(Rates{std::move(rates), pairs.size() >= 2, first});
}

TickConverter::Line TickConverter::line_from(uint64_t ticks) {
  const int64_t first_ns = (*this)(ticks);
  const auto slope = static_cast<uint64_t>(current_.ns_per_tick);
  const uint64_t length_ticks =
      std::min({current_.to_ticks - ticks, (uint64_t{1} << 63) / (slope | 1), uint64_t{UINT32_MAX}});
  const int64_t last_ns = current_.convert(ticks + length_ticks);
  if (first_ns == 1 - kTimeLimitNs || last_ns == kTimeLimitNs - 1 || last_ns < first_ns) return {};
  const uint64_t fraction = (ticks - current_.origin_ticks) * slope % (uint64_t{1} << kFractionBits);
  return {ticks, length_ticks, first_ns, fraction, slope};
}

void TickConverter::seek(uint64_t ticks) {
  current_ = *std::partition_point(rates_->all.begin(), rates_->all.end() - 1,
                                   [&](const Rate& rate) { return rate.to_ticks <= ticks; });
}

}  // namespace opscope
