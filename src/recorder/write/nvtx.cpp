#include "recorder/write/nvtx.hpp"

#include <dlfcn.h>

#include <string>
#include <unordered_map>

#include "recorder/host.hpp"
#include "recorder/locks.hpp"

#ifdef OPSCOPE_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace opscope::recorder::nvtx {

#ifdef OPSCOPE_HAS_NVTX

namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t only = nvtxDomainCreateA("opscope");
  return only;
}

template <typename Send>
auto send_named(std::string_view name, Send send) {
  const HostGuard guard;
  const std::string text(name);
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = text.c_str();
  return send(domain(), &attributes);
}

constinit std::atomic<bool> has_begun = false;

// Under the state lock.
std::unordered_map<uint64_t, nvtxRangeId_t>& open_ranges() {
  static auto* const ranges = new std::unordered_map<uint64_t, nvtxRangeId_t>;
  return *ranges;
}

}  // namespace

bool is_built() { return true; }

void push(std::string_view name) { send_named(name, nvtxDomainRangePushEx); }

void pop() {
  const HostGuard guard;
  nvtxDomainRangePop(domain());
}

bool has_begun_any() { return has_begun.load(std::memory_order_relaxed); }

void begin(uint64_t span, std::string_view name) {
  has_begun = true;
  const HostGuard guard;
  const nvtxRangeId_t range = send_named(name, nvtxDomainRangeStartEx);
  const StateLock lock;
  open_ranges()[span] = range;
}

void end(uint64_t span) {
  const HostGuard guard;
  StateLock lock;
  if (const auto range = open_ranges().extract(span))
    lock.call_out([&] { nvtxDomainRangeEnd(domain(), range.mapped()); });
}

void mark(std::string_view name) { send_named(name, nvtxDomainMarkEx); }

#else

bool is_built() { return false; }
void push(std::string_view /*name*/) {}
void pop() {}
void begin(uint64_t /*span*/, std::string_view /*name*/) {}
bool has_begun_any() { return false; }
void end(uint64_t /*span*/) {}
void mark(std::string_view /*name*/) {}

#endif

void switch_cuda_profiler(bool on) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return;
  void* const call = dlsym(driver, on ? "cuProfilerStart" : "cuProfilerStop");
  if (call != nullptr && reinterpret_cast<int (*)()>(call)() != 0 && on)
    warn("the CUDA profiler did not start, as this thread has no CUDA context; give nsys no --capture-range");
  dlclose(driver);
}

}  // namespace opscope::recorder::nvtx
