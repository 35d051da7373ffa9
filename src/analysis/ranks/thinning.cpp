#include "analysis/ranks/thinning.hpp"

#include "analysis/ranks/collective_match.hpp"

namespace opscope {
namespace {

constexpr size_t kMostOfAJob = 1 << 18, kLeastOfARank = 2048, kLeastKeptSteps = 32;
constexpr int kMostHalvings = 20;
// Neighbours stay together, as one's lateness may be carried to the next.
constexpr int64_t kNeighbours = 16;

// Spread evenly, and with no period that a program could have too.
bool is_kept(int64_t number, int halvings) {
  return halvings == 0 || static_cast<uint64_t>(number) * 0x9E3779B97F4A7C15 >> (64 - halvings) == 0;
}

}  // namespace

size_t most_collectives(int32_t world_size) {
  return std::max(kMostOfAJob / static_cast<size_t>(std::max(world_size, 2)), kLeastOfARank);
}

void keep_thinned(RankCollectives& own, std::span<const StepSplit> steps) {
  const Thinning thinning = own.thinning;
  if (!thinning.is_any()) return;
  const auto is_in_kept_step = [&](Interval time) {
    const auto after = std::ranges::upper_bound(steps, time.start_ns, {}, &StepSplit::start_ns);
    return after == steps.begin() || is_kept(after[-1].index, thinning.of_steps);
  };
  std::erase_if(own.parts, [&](const RankCollectives::Part& part) {
    const int64_t number = part.sequence != kUnknown ? part.sequence : part.place;
    return !is_kept(number / kNeighbours, thinning.within_steps) || !is_in_kept_step(part.time);
  });
  std::erase_if(own.transfers, [&](Interval time) {
    return !is_kept(time.start_ns, thinning.within_steps) || !is_in_kept_step(time);
  });
  std::vector<Interval> times;
  times.reserve(own.parts.size());
  for (const RankCollectives::Part& part : own.parts) times.push_back(part.time);
  const Coverage kept(std::move(times));
  // That it has any says that its waits are recorded.
  const Interval first = own.waits.empty() ? Interval() : own.waits.front();
  std::erase_if(own.waits,
                [&](Interval wait) { return wait.start_ns != first.start_ns && kept.within_ns(wait) == 0; });
}

void thin(RankCollectives& own, std::span<const StepSplit> steps, int32_t world_size) {
  const size_t most = most_collectives(world_size);
  keep_thinned(own, steps);
  Thinning& thinning = own.thinning;
  while (std::max(own.parts.size(), own.transfers.size()) > most && thinning.within_steps < kMostHalvings) {
    // Whole steps are matched more surely, but many steps tell more of when a rank was slow.
    const size_t kept_steps = steps.size() >> thinning.of_steps;
    const bool are_full = own.parts.size() >= 32 * kNeighbours * kept_steps;
    ++(kept_steps >= 2 * kLeastKeptSteps && !are_full ? thinning.of_steps : thinning.within_steps);
    keep_thinned(own, steps);
  }
}

}  // namespace opscope
