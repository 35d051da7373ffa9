#pragma once

#include "analysis/predict/excerpt.hpp"

// Which send belongs to which receive.
namespace opscope {

struct PlacedTransfer {
  uint32_t place = 0;  // of its excerpt
  size_t edge = 0;
  Excerpt::Transfer row;  // with its time on the first rank's clock
  int64_t offset_ns = 0;
};

using TransferPair = std::array<PlacedTransfer, 2>;

// Of so many ranks. Stamps may be off by `error_ns`.
std::vector<TransferPair> pair_transfers(std::vector<PlacedTransfer> transfers, size_t ranks,
                                         int64_t error_ns);

}  // namespace opscope
