#pragma once

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// The stacks of a profiler that traces every call of Python as a scope. Such a scope tells only its
// function's first line. Both columns are empty where the tables have none.
struct TracedCalls {
  TracedCalls(const Tables& tables, StackTree& tree);

  bool empty() const { return call.empty(); }

  Column<ScopeId, ScopeId> call;  // the innermost around each scope, itself included; or none
  Column<ScopeId, uint32_t> node;
};

}  // namespace opscope
