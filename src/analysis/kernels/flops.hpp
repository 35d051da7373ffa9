#pragma once

#include "model/tables.hpp"

namespace opscope {

struct CountedFlops {
  ScopeId scope;
  double flops;
};

// The floating-point operations of each matrix product, convolution and attention, as estimated from its
// shapes. A scope with an argument `flops` has that many. A multiply and an add are two, masks are not taken
// off, and what such an operator calls does not count again.
std::vector<CountedFlops> count_flops(const Tables& tables);
// For each scope, those at or under it. Empty if there are none.
Column<ScopeId, double> flops_under(const Tables& tables);

}  // namespace opscope
