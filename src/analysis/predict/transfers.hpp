#pragma once

#include "analysis/predict/excerpt.hpp"

// Which send a receive waited for. A trace does not name a transfer's peer, so their times must tell.
namespace opscope {

struct PlacedTransfer {
  uint32_t place = 0;  // of its excerpt
  size_t edge = 0;
  Direction direction = Direction::none;
  Interval time;  // on the first rank's clock
  int64_t offset_ns = 0;
};

struct TransferPair {
  PlacedTransfer receive, send;
};

// Stamps may be off by `error_ns`.
std::vector<TransferPair> pair_transfers(std::vector<PlacedTransfer> transfers, int64_t error_ns);

}  // namespace opscope
