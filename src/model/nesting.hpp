#pragma once

#include <span>

#include "model/tables.hpp"

// Changes to the order and parents of scopes. Every link to a scope follows it.
namespace opscope {

// Sorts each thread's scopes by start, and gives each the innermost scope around it as its parent.
void nest_by_time(Tables& tables);

// The children of a removed scope go to its parent, and links to it become `none`.
void remove_scopes(Tables& tables, std::span<const ScopeId> unwanted);

}  // namespace opscope
