// The stand-in's CUPTI.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "inside.hpp"
#include "stand_in.h"

namespace stand_in {
namespace {

constexpr size_t kRecordBytes = sizeof(CUpti_ActivityKernel9) + 56;

struct Buffer {
  uint8_t* bytes;
  size_t size, room;
  std::vector<Work> works{};
  int64_t finished_ns = 0;
};

struct State {
  pid_t pid = getpid();
  std::atomic<CUpti_CallbackFunc> subscriber = nullptr;
  std::atomic<bool> enabled[CUPTI_CB_DOMAIN_SIZE][2048] = {};
  std::atomic<bool> kinds[CUPTI_ACTIVITY_KIND_COUNT] = {};
  std::atomic<CUpti_BuffersCallbackRequestFunc> request = nullptr;
  std::atomic<CUpti_BuffersCallbackCompleteFunc> complete = nullptr;
  std::atomic<CUpti_TimestampCallbackFunc> clock = nullptr;
  std::atomic<size_t> dropped = 0;
  std::atomic<uint64_t> work = 0;
  std::atomic<int> kernel_sessions = 0;
  std::atomic<int> clocks_registered = 0, to_corrupt = 0;
  std::atomic<bool> is_refused = false, has_failed = false, flush_is_pending = false, has_worker = false;
  std::atomic<CUpti_SubscriberHandle> handle = nullptr;
  bool is_orderly = has_quirk("orderly");
  std::mutex mutex, delivering;
  std::list<Buffer> buffers;  // the last is being filled
  std::mt19937 random{7};
  int64_t receiver_ns = 0;
};

State& inner_state() {
  static auto* const only = new State;
  return *only;
}

// For CUPTI's own functions.
State& state() {
  State& self = inner_state();
  if (self.is_refused && !is_other_profiler()) forbid("a call to CUPTI after it refused the subscription");
  if (self.has_failed) forbid("a call to CUPTI after its fatal error");
  return self;
}

// CUPTI 13.3's guide, "Multiple Subscribers": once a tool shares CUPTI, the first set of functions is
// refused.
thread_local bool is_second_set = false;

void require_right_set() {
  static const bool is_shared = has_quirk("shared");
  if (is_second_set != is_shared) forbid("functions of both of CUPTI's sets in one process");
}

template <typename Call>
CUptiResult in_second_set(CUpti_SubscriberHandle subscriber, Call call) {
  if (subscriber != inner_state().handle) forbid("another subscriber's handle");
  const bool before = std::exchange(is_second_set, true);
  const CUptiResult result = call();
  is_second_set = before;
  return result;
}

uint32_t version() {
  const char* const quirks = std::getenv("STAND_IN");
  const char* const given = quirks != nullptr ? std::strstr(quirks, "version=") : nullptr;
  return given != nullptr ? static_cast<uint32_t>(std::atoi(given + 8)) : 130201;
}

// cupti_activity.h: the wall clock, until someone registers another.
uint64_t wall_clock_at(int64_t time_ns) { return static_cast<uint64_t>(time_ns) + 1'790'000'000'000'000'000; }

uint64_t timestamp_at(int64_t time_ns) {
  const CUpti_TimestampCallbackFunc clock = inner_state().clock;
  return clock == nullptr      ? wall_clock_at(time_ns)
         : clock == cycles_now ? cycles_at(time_ns)
                               : static_cast<uint64_t>(time_ns);
}

template <typename Record>
Record& begin_record(uint8_t* at, const Work& work, bool has_finished) {
  Record& record = *new (at) Record{};
  record.kind = work.kind;
  record.deviceId = gpu_of(work.stream);
  record.streamId = work.stream;
  record.correlationId = work.correlation;
  record.graphId = work.graph;
  record.graphNodeId = work.node;
  if (has_finished && work.duration_ns != STAND_IN_UNTIMED) {
    const auto stamp = work.has_other_clock ? wall_clock_at : timestamp_at;
    record.start = stamp(work.start_ns);
    record.end = work.duration_ns == STAND_IN_BACKWARDS ? record.start - 5 : stamp(work.end_ns);
  }
  return record;
}

void write_record(uint8_t* at, const Work& work, bool has_finished) {
  std::memset(at, 0xA5, kRecordBytes);
  if (work.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    auto& copy = begin_record<CUpti_ActivityMemcpy5>(at, work, has_finished);
    copy.bytes = work.bytes;
    copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    if (work.is_download) {
      copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
      std::swap(copy.srcKind, copy.dstKind);
    }
    copy.runtimeCorrelationId = work.runtime_correlation;
  } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    auto& fill = begin_record<CUpti_ActivityMemset4>(at, work, has_finished);
    fill.bytes = work.bytes;
    fill.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  } else {
    auto& kernel = begin_record<CUpti_ActivityKernel9>(at, work, has_finished);
    kernel.name = work.name;
    kernel.gridX = 132;
    kernel.gridY = 2;
    kernel.gridZ = 1;
    kernel.blockX = 256;
    kernel.blockY = 1;
    kernel.blockZ = 1;
    kernel.registersPerThread = 40;
    kernel.staticSharedMemory = 1024;
    kernel.dynamicSharedMemory = 2048;
  }
}

void end_subscription(State& self) {
  self.subscriber = nullptr;
  for (auto& domain : self.enabled) {
    for (std::atomic<bool>& callback : domain) callback = false;
  }
}

enum class Which : uint8_t { full, finished, all };

void deliver(Which which) {
  State& self = inner_state();
  const std::lock_guard one_at_a_time(self.delivering);
  const int64_t moment_ns = now_ns();
  std::list<Buffer> ready;
  {
    const std::lock_guard lock(self.mutex);
    for (auto at = self.buffers.begin(); at != self.buffers.end();) {
      const auto buffer = at++;
      const bool is_full = buffer->works.size() == buffer->room;
      if (which == Which::all || (buffer->finished_ns <= moment_ns && (is_full || which == Which::finished)))
        ready.splice(ready.end(), self.buffers, buffer);
    }
  }
  for (Buffer& buffer : ready) {
    if (!self.is_orderly) std::shuffle(buffer.works.begin(), buffer.works.end(), self.random);
    uint8_t* at = buffer.bytes;
    for (const Work& work : buffer.works)
      write_record(std::exchange(at, at + kRecordBytes), work, work.end_ns <= moment_ns);
    const int64_t before_ns = now_ns();
    self.complete.load()(nullptr, 0, buffer.bytes, buffer.size, buffer.works.size() * kRecordBytes);
    self.receiver_ns += now_ns() - before_ns;
  }
}

}  // namespace

bool has_quirk(const std::string& word) {
  const char* const quirks = std::getenv("STAND_IN");
  return quirks != nullptr && std::strstr(quirks, word.c_str()) != nullptr;
}

void forbid(const char* what) {
  std::fprintf(stderr, "stand-in: %s\n", what);
  std::abort();
}

void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  State& self = inner_state();
  const CUpti_CallbackFunc subscriber = self.subscriber;
  if (subscriber == nullptr || !self.enabled[domain][id]) return;
  ++self.work;
  subscriber(nullptr, domain, id, data);
}

// cupti_activity.h, cuptiFinalize: it frees all that CUPTI holds, and the next call starts it afresh.
void finalize() {
  State& self = inner_state();
  end_subscription(self);
  for (std::atomic<bool>& kind : self.kinds) kind = false;
  const std::scoped_lock lock(self.delivering, self.mutex);
  self.buffers.clear();
  self.clock = nullptr;
  // As seen with CUPTI 13.0 after JAX's profiler.
  if (is_other_profiler()) ++self.dropped;
}

bool& is_other_profiler() {
  static thread_local bool is_other = false;
  return is_other;
}

void trace(Work work) {
  static const bool has_stale_ids = version() < 130101;
  State& self = inner_state();
  if (!self.kinds[work.kind]) return;
  ++self.work;
  work.has_other_clock = self.to_corrupt > 0 && self.to_corrupt-- > 0;
  std::unique_lock lock(self.mutex);
  if (work.graph != 0 && has_stale_ids) {
    static std::map<uint32_t, uint32_t> last_of_first_session;
    if (self.kernel_sessions == 1) last_of_first_session[work.graph] = work.correlation;
    work.correlation = last_of_first_session[work.graph];
  }
  if (self.buffers.empty() || self.buffers.back().works.size() == self.buffers.back().room) {
    uint8_t* bytes = nullptr;
    size_t size = 0;
    size_t most_records = 0;
    self.request.load()(&bytes, &size, &most_records);
    if (bytes == nullptr) {
      // Kineto's issue 1275 and pull request 1534.
      if (version() < 27) forbid("no buffer, which crashes CUPTI before CUDA 12.9");
      ++self.dropped;
      return;
    }
    if (reinterpret_cast<uintptr_t>(bytes) % 8 != 0) forbid("a buffer that is not aligned");
    self.buffers.push_back({bytes, size, size / kRecordBytes});
  }
  Buffer& buffer = self.buffers.back();
  buffer.works.push_back(work);
  buffer.finished_ns = std::max(buffer.finished_ns, work.end_ns);
  const bool delivers = self.is_orderly && buffer.works.size() == buffer.room;
  lock.unlock();
  if (delivers) deliver(Which::full);
}

}  // namespace stand_in

using stand_in::forbid;
using stand_in::has_quirk;
using stand_in::state;

// The real ones of 13.3 and 13.5 answer so on a machine with no driver.
CUptiResult cuptiGetVersion(uint32_t* version) {
  return has_quirk("no-start") ? CUPTI_ERROR_UNKNOWN : (*version = stand_in::version(), CUPTI_SUCCESS);
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** str) {
  state();
  if (has_quirk("no-start")) return CUPTI_ERROR_UNKNOWN;
  return *str = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
                                                              : "CUPTI_ERROR_UNKNOWN",
         CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* /*userdata*/) {
  stand_in::require_right_set();
  stand_in::State& self = stand_in::inner_state();
  // It fails with no driver, so it may well start one, and that loads the injection.
  stand_in::start_driver();
  if (has_quirk("taken") || self.subscriber != nullptr) {
    self.is_refused = self.is_refused || !stand_in::is_other_profiler();
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  // Each subscription has a handle of its own.
  static char handles[1 << 16];
  static size_t count = 0;
  self.is_refused = self.is_refused && stand_in::is_other_profiler();
  self.subscriber = callback;
  self.handle = *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&handles[count++]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  stand_in::State& self = state();
  if (subscriber != self.handle || self.subscriber == nullptr) forbid("a handle that has been freed");
  stand_in::end_subscription(self);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  state();
  if (!stand_in::is_leaving_a_call()) forbid("cuptiFinalize anywhere but at the end of a CUDA call");
  return stand_in::finalize(), CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  static const bool is_late = has_quirk("late-callbacks");
  if (state().subscriber == nullptr || subscriber != state().handle)
    forbid("a callback with no subscription");
  if (enable != 0 || !is_late) state().enabled[domain][cbid] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char** name) {
#define STAND_IN_DRIVER(call) \
  { {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##call}, #call }
#define STAND_IN_RUNTIME(call) \
  { {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##call}, #call }
  static const std::map<std::pair<CUpti_CallbackDomain, uint32_t>, const char*> names = {
      STAND_IN_DRIVER(cuDeviceGetCount),
      STAND_IN_DRIVER(cuLaunchKernel),
      STAND_IN_DRIVER(cuMemcpyHtoDAsync_v2),
      STAND_IN_DRIVER(cuMemcpyDtoHAsync_v2),
      STAND_IN_DRIVER(cuMemsetD8Async),
      STAND_IN_DRIVER(cuCtxSynchronize),
      STAND_IN_DRIVER(cuStreamBeginCapture_v2),
      STAND_IN_DRIVER(cuStreamEndCapture),
      STAND_IN_DRIVER(cuGraphLaunch),
      STAND_IN_DRIVER(cuMemAlloc_v2),
      STAND_IN_RUNTIME(cudaGetDevice_v3020),
      STAND_IN_RUNTIME(cudaEventRecord_v3020),
      STAND_IN_RUNTIME(cudaStreamWaitEvent_v3020),
      STAND_IN_RUNTIME(cudaLaunchKernel_v7000),
      STAND_IN_RUNTIME(cudaMemcpyAsync_v3020),
      STAND_IN_RUNTIME(cudaMemsetAsync_v3020),
      STAND_IN_RUNTIME(cudaDeviceSynchronize_v3020),
      STAND_IN_RUNTIME(cudaStreamBeginCapture_v10000),
      STAND_IN_RUNTIME(cudaStreamEndCapture_v10000),
      STAND_IN_RUNTIME(cudaGraphInstantiateWithFlags_v11040),
      STAND_IN_RUNTIME(cudaGraphLaunch_v10000),
      {{CUPTI_CB_DOMAIN_DRIVER_API, stand_in::kRecapture}, "cuStreamBeginRecaptureToGraph"},
      {{CUPTI_CB_DOMAIN_DRIVER_API, stand_in::kStrangeLaunch}, "cuSubmitTiles_v9"}};
  const auto found = names.find({domain, cbid});
  return found != names.end() ? (*name = found->second, CUPTI_SUCCESS) : CUPTI_ERROR_INVALID_PARAMETER;
}

// Handles are their ids.
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* deviceId) {
  return *deviceId = reinterpret_cast<uintptr_t>(context) - 1, CUPTI_SUCCESS;
}
CUptiResult cuptiGetStreamIdEx(CUcontext /*context*/, CUstream stream, uint8_t /*perThreadStream*/,
                               uint32_t* streamId) {
  return *streamId = reinterpret_cast<uintptr_t>(stream), CUPTI_SUCCESS;
}
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* nodeId) {
  return *nodeId = reinterpret_cast<uintptr_t>(node), CUPTI_SUCCESS;
}
extern "C" CUptiResult cuptiGetGraphExecId(CUgraphExec graphExec, uint32_t* pId) {
  return *pId = reinterpret_cast<uintptr_t>(graphExec), CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  stand_in::require_right_set();
  state();
  return *timestamp = stand_in::timestamp_at(stand_in::now_ns()), CUPTI_SUCCESS;
}

// PyTorch's issue 192021: each registration after the first puts one more record on the wrong clock.
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
  state().clock = funcTimestamp;
  state().to_corrupt = state().clocks_registered++;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  stand_in::require_right_set();
  stand_in::State& self = state();
  self.request = funcBufferRequested;
  self.complete = funcBufferCompleted;
  if (self.is_orderly || self.has_worker.exchange(true)) return CUPTI_SUCCESS;
  std::thread([&self] {
    for (;; usleep(3000))
      stand_in::deliver(self.flush_is_pending.exchange(false) ? stand_in::Which::all : stand_in::Which::full);
  }).detach();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  stand_in::require_right_set();
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL || (state().subscriber == nullptr && !stand_in::is_other_profiler()))
    forbid("serialised kernels, or tracing with no subscription");
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && has_quirk("no-kernels"))
    return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (!state().kinds[kind].exchange(true) && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
    ++state().kernel_sessions;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  stand_in::require_right_set();
  // CUPTI's release notes for 13.0 Update 1.
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && stand_in::version() == 130000)
    forbid("kernel records are disabled, which can hang CUPTI 13.0");
  return state().kinds[kind] = false, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  if (getpid() != state().pid) forbid("a flush in a forked child");
  // cupti_activity.h of 13.3: all subscribers' buffers are flushed with the same flag.
  if (flag != 0 && has_quirk("shared")) forbid("a forced flush of another subscriber's buffers");
  if (state().complete == nullptr) return CUPTI_ERROR_INVALID_OPERATION;
  // PyTorch 2.14's CUPTI monitor waits for buffers that come just after the flush.
  if (has_quirk("late-buffers")) {
    if (flag != 0) state().flush_is_pending = true;
    return CUPTI_SUCCESS;
  }
  stand_in::deliver(flag == 0 ? stand_in::Which::finished : stand_in::Which::all);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
  stand_in::require_right_set();
  uint8_t* const next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + stand_in::kRecordBytes;
  if (next >= buffer + validBufferSizeBytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(next), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*streamId*/, size_t* dropped) {
  stand_in::require_right_set();
  return *dropped = state().dropped.exchange(0), CUPTI_SUCCESS;
}

// The second set. Its symbols are named here, as the headers may lack it or declare it otherwise.
#define STAND_IN_SECOND(name, ...)                             \
  CUptiResult second_##name(__VA_ARGS__) __asm__(#name "_v2"); \
  CUptiResult second_##name(__VA_ARGS__)
using stand_in::in_second_set;
using Handle = CUpti_SubscriberHandle;

STAND_IN_SECOND(cuptiActivityGetAttribute, Handle /*subscriber*/, int attribute, size_t* /*bytes*/,
                void* value) {
  if (attribute != 12) return CUPTI_ERROR_INVALID_PARAMETER;
  *static_cast<uint8_t*>(value) = has_quirk("shared") ? 1 : 2;
  return CUPTI_SUCCESS;
}

// cupti_callbacks.h of 13.3: the request has 40 bytes, and the 33rd allows others.
STAND_IN_SECOND(cuptiSubscribe, Handle* subscriber, CUpti_CallbackFunc callback, void* user,
                const uint8_t* request) {
  if (request[0] != 40 || request[32] != 1) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return in_second_set(stand_in::inner_state().handle,
                       [&] { return cuptiSubscribe(subscriber, callback, user); });
}

STAND_IN_SECOND(cuptiActivityRegisterCallbacks, Handle subscriber,
                void (*request)(uint8_t**, size_t*, size_t*, void*),
                void (*complete)(uint8_t*, size_t, size_t, void*)) {
  static const auto kRequest = request;
  static const auto kComplete = complete;
  return in_second_set(subscriber, [] {
    return cuptiActivityRegisterCallbacks(
        [](uint8_t** buffer, size_t* bytes, size_t* most) { kRequest(buffer, bytes, most, nullptr); },
        [](CUcontext, uint32_t, uint8_t* buffer, size_t bytes, size_t valid) {
          kComplete(buffer, bytes, valid, nullptr);
        });
  });
}

STAND_IN_SECOND(cuptiActivityEnable, Handle subscriber, CUpti_ActivityKind kind, void* /*config*/) {
  return in_second_set(subscriber, [&] { return cuptiActivityEnable(kind); });
}

STAND_IN_SECOND(cuptiActivityDisable, Handle subscriber, CUpti_ActivityKind kind, void* /*config*/) {
  return in_second_set(subscriber, [&] { return cuptiActivityDisable(kind); });
}

STAND_IN_SECOND(cuptiActivityGetNextRecord, Handle subscriber, uint8_t* buffer, size_t bytes,
                CUpti_Activity** record) {
  return in_second_set(subscriber, [&] { return cuptiActivityGetNextRecord(buffer, bytes, record); });
}

STAND_IN_SECOND(cuptiActivityGetNumDroppedRecords, Handle subscriber, CUcontext context, uint32_t stream,
                size_t* count) {
  return in_second_set(subscriber, [&] { return cuptiActivityGetNumDroppedRecords(context, stream, count); });
}

STAND_IN_SECOND(cuptiGetTimestamp, Handle subscriber, uint64_t* timestamp) {
  return in_second_set(subscriber, [&] { return cuptiGetTimestamp(timestamp); });
}

int stand_in_is_subscribed() { return stand_in::inner_state().subscriber != nullptr ? 1 : 0; }

// cupti_callbacks.h, CUPTI_CBID_STATE_FATAL_ERROR: CUPTI tells its subscriber, and finalizes itself.
void stand_in_fail_fatally() {
  CUpti_StateData data{};
  data.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "no room for a device buffer"};
  stand_in::call_back(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
  stand_in::finalize();
  usleep(100'000);  // for a flush that had begun
  stand_in::inner_state().has_failed = true;
}

int64_t stand_in_flood(uint64_t records) {
  static const char* const kNames[] = {
      "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_",
      "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_segment_k_off_"
      "kernel",
      "_ZN2at6native13reduce_kernelILi512ELi1ENS0_8ReduceOpIfNS0_7MeanOpsIffffEEjfLi4ELi4EEEEEvT1_"};
  const int64_t base_ns = stand_in::now_ns() - 500'000'000;
  for (uint32_t at = 0; at < records; ++at) {
    const int64_t start_ns = base_ns + int64_t{at} * 403 % 400'000'000;
    stand_in::trace({.name = kNames[at % 3],
                     .start_ns = start_ns,
                     .end_ns = start_ns + 2000 + at % 977,
                     .stream = 7,
                     .correlation = at});
  }
  stand_in::deliver(stand_in::Which::finished);
  const std::lock_guard lock(state().delivering);
  return std::exchange(state().receiver_ns, 0);
}

uint64_t stand_in_take_tracing_work() { return state().work.exchange(0); }
