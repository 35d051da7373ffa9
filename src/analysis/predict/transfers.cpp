#include "analysis/predict/transfers.hpp"

#include <deque>
#include <map>

namespace opscope {
namespace {

// A channel is first in, first out. Between two ranks, each way is taken for one.
void pair_in_channels(std::vector<PlacedTransfer>& transfers, size_t ranks, int64_t error_ns,
                      std::vector<TransferPair>& pairs) {
  const auto channel_of = [&](const PlacedTransfer& own) -> int64_t {
    if (own.row.channel != 0 || ranks != 2) return own.row.channel;
    return (own.row.direction == Direction::send) == (own.place == 0) ? -1 : -2;
  };
  std::ranges::stable_sort(transfers, {}, [](const PlacedTransfer& own) { return own.row.time.start_ns; });
  std::map<int64_t, std::deque<const PlacedTransfer*>> sends;
  for (const PlacedTransfer& own : transfers) {
    if (own.row.direction == Direction::send && channel_of(own) != 0) sends[channel_of(own)].push_back(&own);
  }
  for (const PlacedTransfer& own : transfers) {
    if (own.row.direction != Direction::receive) continue;
    std::deque<const PlacedTransfer*>& queue = sends[channel_of(own)];
    // At the edges of the replayed steps, one of a pair may be missing.
    while (!queue.empty() && queue.front()->row.time.end_ns + error_ns < own.row.time.start_ns)
      queue.pop_front();
    if (queue.empty() || queue.front()->row.time.start_ns > own.row.time.end_ns + error_ns) continue;
    pairs.push_back({own, *queue.front()});
    queue.pop_front();
  }
}

// A kernel says neither its peer nor its direction, and only its end can show its partner.
void pair_by_ends(std::vector<PlacedTransfer>& kernels, int64_t error_ns, std::vector<TransferPair>& pairs) {
  std::ranges::stable_sort(kernels, {}, [](const PlacedTransfer& own) { return own.row.time.end_ns; });
  for (size_t at = 0; at + 1 < kernels.size(); ++at) {
    const Interval one = kernels[at].row.time, next = kernels[at + 1].row.time;
    if (kernels[at].place == kernels[at + 1].place ||
        next.end_ns - one.end_ns > error_ns + std::min(one.length_ns(), next.length_ns()) / 20)
      continue;
    pairs.push_back({kernels[at], kernels[at + 1]});
    ++at;
  }
}

}  // namespace

std::vector<TransferPair> pair_transfers(std::vector<PlacedTransfer> transfers, size_t ranks,
                                         int64_t error_ns) {
  std::vector<TransferPair> pairs;
  pair_in_channels(transfers, ranks, error_ns, pairs);
  std::erase_if(transfers, [](const PlacedTransfer& own) { return own.row.direction != Direction::either; });
  pair_by_ends(transfers, error_ns, pairs);
  return pairs;
}

}  // namespace opscope
