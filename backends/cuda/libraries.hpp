#pragma once

#include <cuda.h>
#include <cupti.h>

#include <optional>
#include <string>
#include <vector>

// NVIDIA's two libraries, which are loaded at run time so that a machine without them can still run opscope.
namespace opscope::cuda {

#define OPSCOPE_CUPTI_FUNCTIONS(each)                                                                     \
  each(cuptiGetVersion) each(cuptiGetResultString) each(cuptiSubscribe) each(cuptiEnableCallback)         \
      each(cuptiGetCallbackName) each(cuptiGetDeviceId) each(cuptiGetGraphNodeId) each(cuptiGetTimestamp) \
          each(cuptiActivityRegisterCallbacks) each(cuptiActivityRegisterTimestampCallback)               \
              each(cuptiActivityEnable) each(cuptiActivityDisable) each(cuptiActivityFlushAll)            \
                  each(cuptiActivityGetNextRecord) each(cuptiActivityGetNumDroppedRecords)

// The names are those of the symbols, with their versions, so that they are the same in CUDA 12 and 13.
#define OPSCOPE_DRIVER_FUNCTIONS(each)                                                                  \
  each(cuInit) each(cuDriverGetVersion) each(cuGetErrorString) each(cuDeviceGetCount) each(cuDeviceGet) \
      each(cuDeviceGetName) each(cuDevicePrimaryCtxGetState) each(cuDevicePrimaryCtxRetain)             \
          each(cuDevicePrimaryCtxRelease_v2) each(cuCtxPushCurrent_v2) each(cuCtxPopCurrent_v2)         \
              each(cuCtxSynchronize) each(cuStreamGetCtx) each(cuStreamIsCapturing) each(cuMemAlloc_v2) \
                  each(cuMemsetD8Async)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member of that name.
#define OPSCOPE_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;

struct Cupti {
  OPSCOPE_CUPTI_FUNCTIONS(OPSCOPE_FUNCTION_POINTER)
  CUptiResult (*cuptiGetGraphExecId)(CUgraphExec, uint32_t*) = nullptr;  // from CUDA 12.3 on

  std::string path;
  uint32_t version = 0;

  std::string describe(CUptiResult result) const;
};

struct Driver {
  OPSCOPE_DRIVER_FUNCTIONS(OPSCOPE_FUNCTION_POINTER)

  std::string describe(CUresult result) const;
};

// Why something cannot be recorded, and what to do about it.
struct Obstacle {
  std::string cause, cure;
};

std::optional<Obstacle> load_driver(Driver& driver);

// Loads CUPTI and subscribes. It makes no CUDA call. A copy that is in the process wins, and then one that
// came with the process's CUDA runtime.
std::optional<Obstacle> subscribe(Cupti& cupti, CUpti_CallbackFunc callback,
                                  CUpti_SubscriberHandle& subscriber);

}  // namespace opscope::cuda
