#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

// While any global callback exists, even one for ranges alone, PyTorch rebuilds its lists of callbacks around
// every autograd node. So light steps have none, and ranges are heard where they begin: within the few
// operators that make them, the calling thread has a callback of its own. A range keeps the callbacks that it
// was made with, so its end is heard too, on any thread.
namespace opscope::pytorch {

// Behind torch.profiler.record_function.
inline constexpr const char* kEnterRange = "profiler::_record_function_enter_new";

// The collectives make ranges too, and have a kernel of their own in collectives.cpp.
inline constexpr const char* kRangeSources[] = {kEnterRange, "profiler::_record_function_enter", "c10d::send",
                                                "c10d::recv_", "c10d::recv_any_source_"};

// A kernel for the BackendSelect key, which every call passes through.
using Kernel = void (*)(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack*);

// A number that a send and its receive share. It takes the call's arguments.
using ChannelOf = int64_t (*)(c10::ArrayRef<c10::IValue>, bool is_send);
// Tells operators.cpp how to find that, and gives its kernel that hears ranges.
using JoinOperators = Kernel (*)(ChannelOf);

inline void pass_on(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  handle.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect), stack);
}

}  // namespace opscope::pytorch
