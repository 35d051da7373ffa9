#pragma once

#include <cupti.h>

// From 13.3 on, CUPTI serves several subscribers if the first asks for that, and if all use its second set of
// functions. The first set is then refused for the life of the process, and PyTorch, JAX and Proton use that
// one. So opscope never asks, and joins where another tool has. This is declared here, as older headers lack
// it.
namespace opscope::cuda {

struct Sharing {
  struct Request {
    size_t bytes = sizeof(Request);
    const char* name = "opscope";
    char* holder = nullptr;
    size_t holder_bytes = 0;
    uint8_t allows_others = 1;
    uint8_t padding[7] = {};
  };
  using Lend = void (*)(uint8_t** buffer, size_t* bytes, size_t* most_records, void* info);
  using TakeBack = void (*)(uint8_t* buffer, size_t bytes, size_t valid_bytes, void* info);
  using Handle = CUpti_SubscriberHandle;

  // CUPTI_ACTIVITY_ATTR_MULTIPLE_SUBSCRIBER_STATE, which is 1 once a subscriber has allowed others.
  static constexpr int kState = 12;

  CUptiResult (*attribute)(Handle, int, size_t*, void*) = nullptr;
  CUptiResult (*subscribe)(Handle*, CUpti_CallbackFunc, void*, Request*) = nullptr;
  CUptiResult (*register_buffers)(Handle, Lend, TakeBack) = nullptr;
  CUptiResult (*enable)(Handle, CUpti_ActivityKind, void*) = nullptr;
  CUptiResult (*disable)(Handle, CUpti_ActivityKind, void*) = nullptr;
  CUptiResult (*next_record)(Handle, uint8_t*, size_t, CUpti_Activity**) = nullptr;
  CUptiResult (*dropped)(Handle, CUcontext, uint32_t, size_t*) = nullptr;
  CUptiResult (*timestamp)(Handle, uint64_t*) = nullptr;

  bool is_on() const {
    uint8_t state = 0;
    size_t bytes = sizeof state;
    return attribute != nullptr && attribute(nullptr, kState, &bytes, &state) == CUPTI_SUCCESS && state == 1;
  }
};

}  // namespace opscope::cuda
