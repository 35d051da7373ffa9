#pragma once

#include <cupti.h>

#include <cstdint>
#include <string>

// Between the parts of the stand-in.
namespace stand_in {

inline constexpr CUpti_CallbackId kStrangeLaunch = 1900;
inline constexpr CUpti_CallbackId kRecapture = 1901;  // newer than the oldest headers that we build with
inline constexpr int64_t kNever = INT64_MAX;

struct Work {
  CUpti_ActivityKind kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  const char* name = nullptr;
  uint64_t bytes = 0;
  int64_t duration_ns = 0;
  int64_t start_ns = 0, end_ns = 0;
  uint32_t stream = 0, correlation = 0, runtime_correlation = 0, graph = 0;
  uint64_t node = 0;
  bool is_download = false;
  bool has_other_clock = false;
};

inline uint32_t gpu_of(uintptr_t stream) { return stream >= 100 ? 1 : 0; }
int64_t now_ns();
bool has_quirk(const std::string& word);
[[noreturn]] void forbid(const char* what);

// The clock that Kineto gives CUPTI, at a time of now_ns(). It is the cycle counter, and so not in
// nanoseconds.
inline uint64_t cycles_at(int64_t time_ns) {
  return static_cast<uint64_t>(time_ns) * 5 / 2 + 100'000'000'000'000;
}
inline uint64_t cycles_now() { return cycles_at(now_ns()); }
// Set while a stand-in for another profiler calls CUPTI. The rules that opscope must keep do not bind it.
bool& is_other_profiler();
void finalize();
// Unless this thread is starting it already.
void start_driver();
bool is_leaving_a_call();

void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
void trace(Work work);

}  // namespace stand_in
