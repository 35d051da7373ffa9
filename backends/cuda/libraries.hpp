#pragma once

#include <cuda.h>
#include <cupti.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sharing.hpp"

// NVIDIA's two libraries, which are loaded at run time so that a machine without them can still run opscope.
namespace opscope::cuda {

// The headers of CUDA 12.0 and 12.1 have no callback for a fatal error.
#define OPSCOPE_CUPTI_TELLS_OF_ERRORS (CUPTI_API_VERSION >= 20)

#define OPSCOPE_CUPTI_FUNCTIONS(each)                                                                 \
  each(cuptiGetVersion) each(cuptiGetResultString) each(cuptiSubscribe) each(cuptiUnsubscribe)        \
      each(cuptiFinalize) each(cuptiEnableCallback) each(cuptiGetCallbackName) each(cuptiGetDeviceId) \
          each(cuptiGetGraphNodeId) each(cuptiGetTimestamp) each(cuptiActivityRegisterCallbacks)      \
              each(cuptiActivityEnable) each(cuptiActivityDisable) each(cuptiActivityFlushAll)        \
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
  OPSCOPE_FUNCTION_POINTER(cuptiGetStreamIdEx)  // without it, waits are left for a reader to infer

  Sharing sharing;
  std::atomic<CUpti_SubscriberHandle> shared = nullptr;  // our subscription, while it is one of several

  // Each calls the function of the set that is in use.
  template <Sharing::Lend kLend, Sharing::TakeBack kTakeBack>
  CUptiResult register_buffers() const {
    if (shared != nullptr) return sharing.register_buffers(shared, kLend, kTakeBack);
    return cuptiActivityRegisterCallbacks(
        [](uint8_t** buffer, size_t* bytes, size_t* most) { kLend(buffer, bytes, most, nullptr); },
        [](CUcontext, uint32_t, uint8_t* buffer, size_t bytes, size_t valid) {
          kTakeBack(buffer, bytes, valid, nullptr);
        });
  }
  CUptiResult enable(CUpti_ActivityKind kind) const {
    return shared != nullptr ? sharing.enable(shared, kind, nullptr) : cuptiActivityEnable(kind);
  }
  CUptiResult disable(CUpti_ActivityKind kind) const {
    return shared != nullptr ? sharing.disable(shared, kind, nullptr) : cuptiActivityDisable(kind);
  }
  CUptiResult next_record(uint8_t* buffer, size_t bytes, CUpti_Activity** record) const {
    return shared != nullptr ? sharing.next_record(shared, buffer, bytes, record)
                             : cuptiActivityGetNextRecord(buffer, bytes, record);
  }
  CUptiResult dropped(size_t* count) const {
    return shared != nullptr ? sharing.dropped(shared, nullptr, 0, count)
                             : cuptiActivityGetNumDroppedRecords(nullptr, 0, count);
  }
  CUptiResult timestamp(uint64_t* ticks) const {
    return shared != nullptr ? sharing.timestamp(shared, ticks) : cuptiGetTimestamp(ticks);
  }

  std::string path;
  uint32_t version = 0;

  // CUPTI's known faults, from its release notes.
  bool crashes_without_a_buffer() const { return version < 27; }         // before CUDA 12.9
  bool may_hang_disabling_kernels() const { return version == 130000; }  // 13.0 before Update 1
  bool has_stale_graph_ids() const { return version < 130101; }          // before 13.1 Update 1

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

std::vector<std::filesystem::path> loaded_libraries_named(std::string_view prefix);

// The copies of CUPTI to try, in order. One that is in the process wins, and then one that came with the
// process's CUDA runtime.
std::vector<std::string> cupti_candidates();
// For a library that dlopen gave. `cupti.path` names it.
std::optional<Obstacle> bind_cupti(void* library, Cupti& cupti);

}  // namespace opscope::cuda
