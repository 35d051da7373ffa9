#include "analysis/ranks/thinning.hpp"

#include "analysis/ranks/collective_match.hpp"

namespace opscope {
namespace {

constexpr size_t kMostOfAJob = 1 << 18, kLeastOfARank = 4096, kFewSteps = 64;
constexpr int kMostHalvings = 30;
// Neighbours stay together, as their ends tell whether an order is right.
constexpr int64_t kNeighbours = 16;

// Spread evenly, and with no period that a program could have too.
bool is_kept(int64_t number, int halvings) {
  return static_cast<uint64_t>(number) * 0x9E3779B97F4A7C15 >> (64 - halvings) == 0;
}

}  // namespace

size_t most_collectives(int32_t world_size) {
  return std::max(kMostOfAJob / static_cast<size_t>(std::max(world_size, 2)), kLeastOfARank);
}

void keep_thinned(RankCollectives& own) {
  if (own.halvings == 0) return;
  std::erase_if(own.parts, [&](const RankCollectives::Part& part) {
    return !is_kept((part.sequence != kUnknown ? part.sequence : part.place) / kNeighbours, own.halvings);
  });
  // Only single arrivals are judged by these.
  own.waits = {};
  own.transfers = {};
}

void thin(RankCollectives& own, size_t steps, int32_t world_size) {
  // A sample of whole steps tells more, and is within this where it is taken.
  const size_t most = most_collectives(world_size) * (steps > kFewSteps ? 5 : 2) / 2;
  keep_thinned(own);
  while (std::max(own.parts.size(), own.transfers.size() / 8) > most && own.halvings < kMostHalvings) {
    ++own.halvings;
    keep_thinned(own);
  }
}

}  // namespace opscope
