#pragma once

#include <optional>

#include "analysis/coverage.hpp"
#include "model/scans.hpp"

namespace opscope {

// What a scope is part of. All that is under a wait for input is `input`, even a layer.
enum class Pass : uint8_t { none, input, forward, backward };

// Whether this is the name of the range that PyTorch's engine puts around a backward node and the sums that
// follow it.
bool is_engine_range(std::string_view name);
// "AddmmBackward0" for such a range; any other name as it is.
std::string_view without_engine_prefix(std::string_view name);

bool has_backward_work(const Tables& tables);
// Empty if the trace knows of neither layers nor backward work.
Column<ScopeId, Pass> passes_of(const Tables& tables, std::span<const ThreadRun> runs);

// For each of tables.steps that has both: on the host, from the start of its first forward work to the end of
// its last backward work.
std::vector<std::optional<Interval>> forward_backward_ranges(const Tables& tables,
                                                             std::span<const ThreadRun> runs,
                                                             const Column<ScopeId, Pass>& passes);

}  // namespace opscope
