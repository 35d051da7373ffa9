#include "analysis/ranks/shares.hpp"

namespace opscope {

std::vector<std::vector<StepSplit>> shares_of_collectives(const MatchedCollectives& matched, size_t ranks,
                                                          SampledBy sampled_by) {
  using Call = const RankCollectives::Part*;
  constexpr size_t kLeastEach = 2;
  const size_t count = matched.collectives.size() >= kEnoughForManyShares ? kManyShares : 8;
  std::vector<std::vector<Call>> calls(ranks);
  for (const auto& members : matched.collectives) {
    for (const auto& [rank, part, time] : members) {
      if (part->is_selected) calls[rank].push_back(part);
    }
  }
  std::vector<std::vector<StepSplit>> shares(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    std::vector<Call>& own = calls[rank];
    if (own.size() < count * kLeastEach) continue;
    std::ranges::sort(own, {}, [](Call call) { return call->time.end_ns; });
    const int64_t share_ns =
        (own.back()->time.end_ns - own.front()->time.end_ns) / static_cast<int64_t>(count);
    // A sample by time comes in bunches.
    const auto bound = [&](size_t share) {
      if (sampled_by != SampledBy::time || share == count) return own[share * (own.size() - 1) / count];
      return *std::ranges::lower_bound(own, own.front()->time.end_ns + static_cast<int64_t>(share) * share_ns,
                                       {}, [](Call call) { return call->time.end_ns; });
    };
    for (size_t share = 0; share < count; ++share) {
      const Call first = bound(share), last = bound(share + 1);
      if (last->time.end_ns - first->time.end_ns < share_ns / 2 && sampled_by == SampledBy::time) continue;
      const Interval range{first->time.end_ns, last->time.end_ns};
      StepSplit& made = shares[rank].emplace_back(StepSplit{.index = static_cast<int64_t>(share),
                                                            .start_ns = range.start_ns,
                                                            .duration_ns = range.length_ns()});
      const int64_t talk_ns =
          std::clamp<int64_t>(last->talk_so_far_ns - first->talk_so_far_ns, 0, range.length_ns());
      made.parts_ns[index_of(Part::communication)] = talk_ns;
      made.parts_ns[index_of(Part::other)] = range.length_ns() - talk_ns;
    }
  }
  return shares;
}

}  // namespace opscope
