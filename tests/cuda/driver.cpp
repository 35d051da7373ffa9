// The stand-in's driver and runtime: two GPUs whose work takes real time and does nothing.
// NOLINTBEGIN(performance-no-int-to-ptr): its handles are numbers.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "inside.hpp"
#include "stand_in.h"

namespace stand_in {
namespace {

struct Machine {
  std::atomic<bool> is_injecting = false, has_started = false;
  std::atomic<bool> has_context[2] = {};
  std::atomic<uint32_t> correlation = UINT32_MAX - 20;
  std::atomic<uint32_t> graphs_made = 0;
  std::mutex mutex;
  std::set<std::string> names;
  std::map<uintptr_t, int64_t> busy_until_ns, event_times_ns;
  std::map<uintptr_t, std::vector<Work>> capturing, graphs;
};

Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

thread_local std::vector<CUcontext> current_contexts;
thread_local bool is_leaving = false;

CUcontext context_of(uint32_t gpu) {
  auto* const context = reinterpret_cast<CUcontext>(uintptr_t{gpu} + 1);
  if (machine().has_context[gpu].exchange(true)) return context;
  const CUpti_ResourceData data{context};
  call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &data);
  return context;
}

bool is_capturing() {
  const std::lock_guard lock(machine().mutex);
  return !machine().capturing.empty();
}

CUresult readiness() {
  if (machine().is_injecting) forbid("a CUDA call from InitializeInjection");
  return machine().has_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

// Calls back around `body`. `first` and `second` are the call's first parameters.
template <typename Body>
void api_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, uint32_t correlation, uintptr_t stream,
              uintptr_t first, Body body, uintptr_t second = 0) {
  const uintptr_t parameters[] = {first, second};
  int result = 0;
  uint64_t scratch = 0;
  CUpti_CallbackData data{.callbackSite = CUPTI_API_ENTER,
                          .functionParams = parameters,
                          .functionReturnValue = &result,
                          .context = context_of(gpu_of(stream)),
                          .correlationData = &scratch,
                          .correlationId = correlation};
  call_back(domain, id, &data);
  result = body();
  data.callbackSite = CUPTI_API_EXIT;
  call_back(domain, id, &data);
}

// A call of the runtime's, around one of the driver's. The first that a program makes starts CUDA, so it is
// not announced.
template <typename Body>
void runtime_call(CUpti_CallbackId id, CUpti_CallbackId driver_id, uintptr_t stream, uintptr_t first,
                  Body body, bool shares_id = true) {
  const uint32_t correlation = ++machine().correlation;
  const auto inner = [&] {
    const uint32_t own = shares_id ? correlation : ++machine().correlation;
    int result = 0;
    api_call(CUPTI_CB_DOMAIN_DRIVER_API, driver_id, own, stream, first,
             [&] { return result = body(own, correlation); });
    return result;
  };
  if (!machine().has_started) {
    cuInit(0);
    inner();
    return;
  }
  api_call(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, 0, stream, 0,
           [] { return 0; });
  api_call(CUPTI_CB_DOMAIN_RUNTIME_API, id, correlation, stream, first, inner);
}

void announce_node(CUpti_CallbackId id, uint64_t node, uint64_t original = 0) {
  CUpti_GraphData graph{.node = reinterpret_cast<CUgraphNode>(node),
                        .originalNode = reinterpret_cast<CUgraphNode>(original)};
  const CUpti_ResourceData data{.resourceDescriptor = &graph};
  call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

int queue(Work work) {
  if (work.duration_ns == STAND_IN_FAILS) return CUDA_ERROR_INVALID_VALUE;
  Machine& self = machine();
  std::unique_lock lock(self.mutex);
  // Records share their names.
  if (work.name != nullptr) work.name = self.names.emplace(work.name).first->c_str();
  if (const auto capture = self.capturing.find(work.stream); capture != self.capturing.end()) {
    work.node = uint64_t{++self.graphs_made} << 32;
    capture->second.push_back(work);
    lock.unlock();
    announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, work.node);
    return CUDA_SUCCESS;
  }
  int64_t& busy_until_ns = self.busy_until_ns[work.stream];
  work.start_ns = std::max(now_ns() + 2000, busy_until_ns);
  const bool hangs = work.duration_ns == STAND_IN_HANGS || busy_until_ns == kNever;
  busy_until_ns = work.end_ns = hangs ? kNever : work.start_ns + std::max<int64_t>(work.duration_ns, 0);
  lock.unlock();
  trace(work);
  return CUDA_SUCCESS;
}

void queue_through_runtime(CUpti_CallbackId id, CUpti_CallbackId driver_id, Work work, uintptr_t stream) {
  work.stream = static_cast<uint32_t>(stream);
  // A copy's record has the id of the driver's call, which is not the runtime's.
  runtime_call(
      id, driver_id, stream, 0,
      [&](uint32_t correlation, uint32_t runtime_correlation) {
        work.correlation = correlation;
        work.runtime_correlation = runtime_correlation;
        return queue(work);
      },
      work.kind != CUPTI_ACTIVITY_KIND_MEMCPY);
}

int wait_for(uint32_t gpu) {
  if (is_capturing()) forbid("a wait during a capture");
  int64_t until_ns = 0;
  {
    const std::lock_guard lock(machine().mutex);
    for (const auto& [stream, busy_until_ns] : machine().busy_until_ns)
      until_ns = std::max(until_ns, gpu_of(stream) == gpu ? busy_until_ns : 0);
  }
  while (now_ns() < until_ns) usleep(100);
  return CUDA_SUCCESS;
}

}  // namespace

bool is_leaving_a_call() { return is_leaving; }

void start_driver() {
  if (!machine().is_injecting) cuInit(0);
}

int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuInit(unsigned int /*Flags*/) {
  static std::once_flag once;
  std::call_once(once, [] {
    const char* const path = std::getenv("CUDA_INJECTION64_PATH");
    void* const library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    machine().is_injecting = true;
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
    machine().is_injecting = false;
    machine().has_started = true;
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* driverVersion) { return *driverVersion = 13000, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  return *pStr = "the stand-in failed", CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  const CUresult result = readiness();
  CUpti_CallbackData data{.callbackSite = CUPTI_API_ENTER};
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, &data);
  data.callbackSite = CUPTI_API_EXIT;
  is_leaving = true;
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, &data);
  is_leaving = false;
  return *count = 2, result;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, readiness(); }
CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  return std::strncpy(name, "Stand-in GPU", static_cast<size_t>(len)), readiness();
}
CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int* flags, int* active) {
  return *flags = 0, *active = machine().has_context[dev] ? 1 : 0, readiness();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  if (!machine().has_context[dev]) forbid("a context on a GPU that the program does not use");
  return *pctx = context_of(static_cast<uint32_t>(dev)), readiness();
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*dev*/) { return readiness(); }
CUresult cuCtxPushCurrent(CUcontext ctx) { return current_contexts.push_back(ctx), readiness(); }
CUresult cuCtxPopCurrent(CUcontext* pctx) {
  return *pctx = current_contexts.back(), current_contexts.pop_back(), readiness();
}
CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return *pctx = context_of(gpu_of(reinterpret_cast<uintptr_t>(hStream))), readiness();
}

CUresult cuCtxSynchronize() {
  const auto gpu = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(current_contexts.back()) - 1);
  api_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, ++machine().correlation,
           uintptr_t{gpu} * 100, 0, [&] { return wait_for(gpu); });
  return readiness();
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  const std::lock_guard lock(machine().mutex);
  *captureStatus = machine().capturing.contains(reinterpret_cast<uintptr_t>(hStream))
                       ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                       : CU_STREAM_CAPTURE_STATUS_NONE;
  return readiness();
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t /*bytesize*/) {
  if (is_capturing()) forbid("an allocation during a capture");
  return *dptr = 0x7000, readiness();
}

CUresult cuMemsetD8Async(CUdeviceptr /*dstDevice*/, unsigned char /*uc*/, size_t N, CUstream hStream) {
  const Work work{.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                  .bytes = N,
                  .duration_ns = 1000,
                  .stream = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(hStream)),
                  .correlation = ++machine().correlation};
  api_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, work.correlation, work.stream,
           0, [&] { return queue(work); });
  return readiness();
}

void stand_in_launch(const char* kernel, int64_t duration_ns, uintptr_t stream) {
  queue_through_runtime(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, {.name = kernel, .duration_ns = duration_ns},
                        stream);
}

void stand_in_launch_strangely(const char* kernel, int64_t duration_ns, uintptr_t stream) {
  cuInit(0);
  const Work work{.name = kernel,
                  .duration_ns = duration_ns,
                  .stream = static_cast<uint32_t>(stream),
                  .correlation = ++machine().correlation};
  api_call(CUPTI_CB_DOMAIN_DRIVER_API, kStrangeLaunch, work.correlation, stream, 0,
           [&] { return queue(work); });
}

void stand_in_copy(uint64_t bytes, int64_t duration_ns, uintptr_t stream) {
  queue_through_runtime(
      CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020, CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2,
      {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = bytes, .duration_ns = duration_ns}, stream);
}

// CUDA's "API synchronization behavior": a copy to pageable memory returns only once it has completed.
void stand_in_download(uint64_t bytes, int64_t duration_ns, uintptr_t stream) {
  runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020, CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2,
               stream, 0, [&](uint32_t correlation, uint32_t) {
                 queue({.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                        .bytes = bytes,
                        .duration_ns = duration_ns,
                        .stream = static_cast<uint32_t>(stream),
                        .correlation = correlation,
                        .is_download = true});
                 return wait_for(gpu_of(stream));
               });
}

void stand_in_fill(uint64_t bytes, int64_t duration_ns, uintptr_t stream) {
  queue_through_runtime(
      CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020, CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async,
      {.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes, .duration_ns = duration_ns}, stream);
}

void stand_in_synchronize() {
  runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
               0, 0, [](uint32_t, uint32_t) { return wait_for(0) + wait_for(1); });
}

// The parameters are in the order of generated_cuda_runtime_api_meta.h.
void stand_in_record_event(uintptr_t event, uintptr_t stream) {
  api_call(
      CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020, ++machine().correlation,
      stream, event,
      [&] {
        const std::lock_guard lock(machine().mutex);
        machine().event_times_ns[event] = machine().busy_until_ns[stream];
        return 0;
      },
      stream);
}

void stand_in_wait_for_event(uintptr_t stream, uintptr_t event) {
  api_call(
      CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020,
      ++machine().correlation, stream, stream,
      [&] {
        const std::lock_guard lock(machine().mutex);
        int64_t& busy_until_ns = machine().busy_until_ns[stream];
        busy_until_ns = std::max(busy_until_ns, machine().event_times_ns[event]);
        return 0;
      },
      event);
}

int64_t stand_in_stream_time_ns(uintptr_t stream) {
  const std::lock_guard lock(machine().mutex);
  return std::max(machine().busy_until_ns[stream], now_ns());
}

void stand_in_begin_capture(uintptr_t stream) {
  runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaStreamBeginCapture_v10000,
               CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, stream, stream, [&](uint32_t, uint32_t) {
                 const std::lock_guard lock(machine().mutex);
                 return machine().capturing[stream].clear(), 0;
               });
}

void stand_in_begin_recapture(uintptr_t stream) {
  cuInit(0);
  api_call(CUPTI_CB_DOMAIN_DRIVER_API, kRecapture, ++machine().correlation, stream, stream, [&] {
    const std::lock_guard lock(machine().mutex);
    return machine().capturing[stream].clear(), 0;
  });
}

uintptr_t stand_in_end_capture(uintptr_t stream) {
  Machine& self = machine();
  std::vector<Work> nodes;
  runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaStreamEndCapture_v10000,
               CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, stream, stream, [&](uint32_t, uint32_t) {
                 const std::lock_guard lock(self.mutex);
                 return nodes = std::move(self.capturing.extract(stream).mapped()), 0;
               });
  const uint32_t graph = ++self.graphs_made;
  api_call(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaGraphInstantiateWithFlags_v11040,
           ++self.correlation, stream, 0, [&] {
             for (size_t at = 0; at < nodes.size(); ++at) {
               const uint64_t clone = uint64_t{graph} << 32 | at;
               announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, clone);
               announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, clone, nodes[at].node);
               announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, nodes[at].node);
               nodes[at].node = clone;
               nodes[at].graph = graph;
             }
             return 0;
           });
  const std::lock_guard lock(self.mutex);
  self.graphs[graph] = std::move(nodes);
  return graph;
}

void stand_in_launch_graph(uintptr_t graph, uintptr_t stream) {
  runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, stream,
               graph, [&](uint32_t correlation, uint32_t) {
                 std::unique_lock lock(machine().mutex);
                 std::vector<Work> nodes = machine().graphs[graph];
                 lock.unlock();
                 for (Work& work : nodes) {
                   work.stream = static_cast<uint32_t>(stream);
                   work.correlation = correlation;
                   queue(work);
                 }
                 return 0;
               });
}
// NOLINTEND(performance-no-int-to-ptr)
