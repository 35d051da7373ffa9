#pragma once

#include <cupti.h>

#include <cstdint>
#include <string>

// Between the two halves of the stand-in.
namespace stand_in {

inline constexpr CUpti_CallbackId kStrangeLaunch = 1900;
inline constexpr int64_t kNever = INT64_MAX;

struct Work {
  CUpti_ActivityKind kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  const char* name = nullptr;
  uint64_t bytes = 0;
  int64_t duration_ns = 0;
  int64_t start_ns = 0, end_ns = 0;
  uint32_t stream = 0, correlation = 0, runtime_correlation = 0, graph = 0;
  uint64_t node = 0;
};

inline uint32_t gpu_of(uintptr_t stream) { return stream >= 100 ? 1 : 0; }
int64_t now_ns();
bool has_quirk(const std::string& word);
[[noreturn]] void forbid(const char* what);

void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
void trace(Work work);

}  // namespace stand_in
