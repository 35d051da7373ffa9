#pragma once

#include <cstdint>
#include <string_view>

// What the option `nvtx` sends to NVIDIA's tools. Without a tool attached, each call does next to nothing.
namespace opscope::recorder::nvtx {

// False if NVTX's headers were missing at the build. The rest then do nothing.
bool is_built();

// On one thread, these two pair up.
void push(std::string_view name);
void pop();

// On any thread. `span` is any number that tells the open ones apart.
void begin(uint64_t span, std::string_view name);
bool has_begun_any();
void end(uint64_t span);

void mark(std::string_view name);

// Starts or stops the CUDA profiler, if the program has loaded the driver.
void switch_cuda_profiler(bool on);

}  // namespace opscope::recorder::nvtx
