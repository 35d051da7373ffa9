#pragma once

#include "model/tables.hpp"

namespace opscope {

// For each scope, the floating-point operations of the matrix products, convolutions and attention at or
// under it, as estimated from their shapes. A scope with an argument `flops` has that many. A multiply and an
// add are two, masks are not taken off, and what such an operator calls does not count again. Empty if there
// are none.
struct FlopCounts {
  Column<ScopeId, double> under;
  std::vector<ScopeId> counted;  // the scopes that the estimates come from
};

FlopCounts count_flops(const Tables& tables);

}  // namespace opscope
