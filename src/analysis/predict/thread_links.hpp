#pragma once

#include "analysis/predict/linker.hpp"

namespace opscope {

inline constexpr int64_t kLongestPauseNs = 50'000;  // in a thread's burst of work
inline constexpr int64_t kHandBackNs = 300'000;     // from the end of awaited work until the thread runs on

// Nothing records a wait for another thread. It shows as a slice with no work of its own.
bool may_wait_in(const Tables& tables, ScopeId id);

// The work that `lead` hands to other threads in so many steps.
void link_threads(Linker& linker, ThreadId lead, std::span<const ThreadId> others, size_t steps);

}  // namespace opscope
