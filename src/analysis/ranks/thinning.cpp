#include "analysis/ranks/thinning.hpp"

#include "analysis/ranks/collective_match.hpp"

namespace opscope {
namespace {

constexpr size_t kMostOfAJob = 1 << 18, kLeastOfARank = 4096, kFewSteps = 64;
constexpr int kMostHalvings = 30;
// Neighbours stay together, as their ends tell whether a match is right.
constexpr int64_t kNeighbours = 16, kNeighboursNs = 50'000'000;

// Spread evenly, and with no period that a program could have too.
bool is_kept(int64_t number, int halvings) {
  return static_cast<uint64_t>(number) * 0x9E3779B97F4A7C15 >> (64 - halvings) == 0;
}

// Gives whether there was one to halve.
bool halve_longest(RankCollectives& own) {
  std::vector<size_t> counts(own.texts.size());
  for (const RankCollectives::Part& part : own.parts) ++counts[part.series()];
  const size_t longest = std::ranges::max(counts);
  bool has_halved = false;
  for (size_t series = 0; series < counts.size(); ++series) {
    if (2 * counts[series] < longest || counts[series] <= kNeighbours) continue;
    int& halvings = own.halvings[own.texts[series]];
    has_halved = has_halved || halvings < kMostHalvings;
    halvings = std::min(halvings + 1, kMostHalvings);
  }
  return has_halved;
}

}  // namespace

size_t most_collectives(size_t ranks) {
  return std::max(kMostOfAJob / std::max<size_t>(ranks, 2), kLeastOfARank);
}

void keep_thinned(RankCollectives& own, SampledBy sampled_by) {
  if (!own.is_thinned) return;
  std::vector<int> by_series;
  by_series.reserve(own.texts.size());
  for (const std::string& text : own.texts) by_series.push_back(own.halvings_of(text));
  std::erase_if(own.parts, [&](const RankCollectives::Part& part) {
    const int halvings = by_series[part.series()];
    if (halvings == 0) return false;
    if (part.sequence != kUnknown) return !is_kept(part.sequence / kNeighbours, halvings);
    return !(sampled_by != SampledBy::time && is_kept(part.place / kNeighbours, halvings)) &&
           !(sampled_by != SampledBy::order && is_kept(part.time.end_ns / kNeighboursNs, halvings));
  });
  // Only single arrivals are judged by these.
  own.waits = std::vector<Interval>();
  own.transfers = std::vector<Interval>();
}

void thin(RankCollectives& own, size_t steps, size_t ranks) {
  // A sample of whole steps tells more, and is within this where it is taken.
  const size_t most = most_collectives(ranks) * (steps > kFewSteps ? 5 : 2) / 2;
  own.is_thinned = own.is_thinned || std::max(own.parts.size(), own.transfers.size() / 8) > most;
  do {
    keep_thinned(own, SampledBy::both);
  } while (own.parts.size() > most && halve_longest(own));
}

}  // namespace opscope
