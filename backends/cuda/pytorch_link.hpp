#pragma once

#include "libraries.hpp"

// How PyTorch's libraries are linked to CUPTI. One thread at a time may call these.
//
// PyTorch up to 2.13 subscribes at its first profile and never lets go, though it needs the subscription only
// to start. Only its handle can end that, and PyTorch tells nobody. So for the length of a profile, its
// libraries' link to cuptiSubscribe leads through a function of ours, which notes the handle.
namespace opscope::cuda::pytorch {

// False if it has another copy of CUPTI than ours, or one that is linked statically.
bool shares(const Cupti& cupti);

void watch_subscription();
void stop_watching();
// If one was seen. PyTorch must not be profiling.
void end_subscription();

}  // namespace opscope::cuda::pytorch
