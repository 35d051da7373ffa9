// Stand-ins for other profilers, which use the stand-in's CUPTI as their sources use the real one.

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "inside.hpp"
#include "stand_in.h"

namespace stand_in {
namespace {

constexpr CUpti_ActivityKind kKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                         CUPTI_ACTIVITY_KIND_MEMSET};

struct Profile {
  std::mutex mutex;
  std::list<std::vector<uint8_t>> buffers;  // Kineto keeps each until the profile ends
  uint64_t start = 0;
  int64_t kernels = 0;
  CUpti_SubscriberHandle subscriber = nullptr;
  bool has_started_once = false, has_gpu = true;
};

Profile& profile() {
  static auto* const only = new Profile;
  return *only;
}

struct AsOtherProfiler {
  AsOtherProfiler() : before(std::exchange(is_other_profiler(), true)) {}
  AsOtherProfiler(const AsOtherProfiler&) = delete;
  AsOtherProfiler& operator=(const AsOtherProfiler&) = delete;
  ~AsOtherProfiler() { is_other_profiler() = before; }

  bool before;
};

void lend(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  const std::lock_guard lock(profile().mutex);
  *bytes = 4 << 20;
  *most_records = 0;
  *buffer = profile().buffers.emplace_back(*bytes).data();
}

// It passes over a buffer that is not its own, and a kernel that lies outside the profile.
void take_back(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
               size_t valid_bytes) {
  const AsOtherProfiler other;
  Profile& self = profile();
  const std::lock_guard lock(self.mutex);
  if (std::ranges::none_of(self.buffers, [&](const auto& own) { return own.data() == buffer; })) return;
  uint64_t now = 0;
  cuptiGetTimestamp(&now);
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS;) {
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    if (record->kind == kKinds[0] && kernel.start >= self.start && kernel.end <= now) ++self.kernels;
  }
}

bool subscribe() {
  return cuptiSubscribe(
             &profile().subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {},
             nullptr) == CUPTI_SUCCESS;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

int stand_in_start_profiler(int which) {
  cuInit(0);
  const AsOtherProfiler other;
  Profile& self = profile();
  // Kineto's init.cpp, before its pull request 1250: it subscribes once, and if refused is for the CPU alone
  // from then on.
  if (which == STAND_IN_OLD_KINETO && !std::exchange(self.has_started_once, true)) self.has_gpu = subscribe();
  if (which == STAND_IN_OLD_KINETO && !self.has_gpu) return 0;
  // XLA's cupti_tracer.cc and Proton subscribe for each profile.
  if (which >= STAND_IN_XLA && !subscribe()) return 0;
  // Kineto's CuptiActivityProfiler.cpp and CuptiActivityApi.cpp: the clock, the buffers and the kinds, each
  // time.
  if (which < STAND_IN_XLA) cuptiActivityRegisterTimestampCallback(cycles_now);
  cuptiGetTimestamp(&self.start);
  cuptiActivityRegisterCallbacks(lend, take_back);
  for (const CUpti_ActivityKind kind : kKinds) cuptiActivityEnable(kind);
  return 1;
}

int64_t stand_in_stop_profiler(int which) {
  Profile& self = profile();
  if (which == STAND_IN_OLD_KINETO && !self.has_gpu) return 0;
  stand_in_synchronize();
  const AsOtherProfiler other;
  for (const CUpti_ActivityKind kind : kKinds) cuptiActivityDisable(kind);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  if (which >= STAND_IN_XLA) finalize();
  const std::lock_guard lock(self.mutex);
  self.buffers.clear();
  return std::exchange(self.kernels, 0);
}

int64_t stand_in_profiler_buffers() {
  const std::lock_guard lock(profile().mutex);
  return std::ssize(profile().buffers);
}
