#include "analysis/predict/transfers.hpp"

#include <set>

namespace opscope {
namespace {

// How far the two are from what a pair looks like: they end together, or the receive ends once the send has
// begun. Nothing if they cannot be one.
std::optional<int64_t> misfit_ns(const PlacedTransfer& receive, const PlacedTransfer& send,
                                 int64_t error_ns) {
  if (send.place == receive.place || send.time.end_ns + error_ns < receive.time.start_ns) return std::nullopt;
  const int64_t apart_ns = std::abs(send.time.end_ns - receive.time.end_ns);
  if (send.direction == Direction::send)
    return std::min(apart_ns, std::abs(receive.time.end_ns - send.time.start_ns));
  // A kernel does not say which way its data goes, and only its end can show its partner.
  const int64_t transfer_ns = std::min(send.time.length_ns(), receive.time.length_ns());
  return apart_ns <= error_ns + transfer_ns / 20 ? std::optional(apart_ns) : std::nullopt;
}

}  // namespace

std::vector<TransferPair> pair_transfers(std::vector<PlacedTransfer> transfers, int64_t error_ns) {
  constexpr size_t kMostCandidates = 1024;
  std::ranges::stable_sort(transfers, {}, [](const PlacedTransfer& own) { return own.time.end_ns; });
  std::set<std::pair<int64_t, size_t>> free_sends;  // by their starts
  for (size_t at = 0; at < transfers.size(); ++at) {
    if (transfers[at].direction != Direction::receive) free_sends.emplace(transfers[at].time.start_ns, at);
  }
  std::vector<TransferPair> pairs;
  for (size_t at = 0; at < transfers.size(); ++at) {
    const PlacedTransfer& receive = transfers[at];
    const std::pair own(receive.time.start_ns, at);
    if (receive.direction != Direction::receive &&
        (receive.direction == Direction::send || !free_sends.contains(own)))
      continue;
    std::optional<std::pair<int64_t, size_t>> best;  // its misfit and its place
    auto send = free_sends.upper_bound({receive.time.end_ns + error_ns, SIZE_MAX});
    for (size_t tried = 0; tried < kMostCandidates && send != free_sends.begin(); ++tried) {
      const size_t place = (--send)->second;
      const std::optional<int64_t> off_ns = misfit_ns(receive, transfers[place], error_ns);
      if (off_ns && (!best || *off_ns < best->first)) best = {*off_ns, place};
    }
    if (!best) continue;
    pairs.push_back({receive, transfers[best->second]});
    free_sends.erase({pairs.back().send.time.start_ns, best->second});
    free_sends.erase(own);
  }
  return pairs;
}

}  // namespace opscope
