#pragma once

#include "analysis/dumps/call_index.hpp"
#include "analysis/status.hpp"

namespace opscope {

// Sets the verdict's `difference` and `variants`, if the members asked for different things under its number.
void compare_calls(const DumpedGroup& group, Verdict& verdict);

// The first number below `limit` under which they did, of the calls that are not known to have finished.
std::optional<int64_t> first_mismatch(const DumpedGroup& group, int64_t limit);

}  // namespace opscope
