#include "subscription.hpp"

#include <dlfcn.h>

#include <utility>

namespace opscope::cuda {
namespace {

constexpr const char* kHeld = "another profiler holds CUPTI";

}  // namespace

std::optional<Obstacle> Subscription::subscribe() {
  CUpti_SubscriberHandle handle = nullptr;
  Sharing::Request request;
  const bool joins = cupti_.sharing.is_on();
  const CUptiResult result = joins ? cupti_.sharing.subscribe(&handle, callback_, nullptr, &request)
                                   : cupti_.cuptiSubscribe(&handle, callback_, nullptr);
  // No more calls may follow this one, not even for its text.
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return Obstacle{kHeld, "run without Nsight, or import opscope before torch.profiler is first used"};
  }
  if (result != CUPTI_SUCCESS) {
    return Obstacle{cupti_.path + " refuses to subscribe: " + cupti_.describe(result),
                    "set OPSCOPE_CUPTI to a CUPTI that is no newer than the driver"};
  }
  handle_ = handle;
  cupti_.shared = joins ? handle : nullptr;
  return std::nullopt;
}

std::optional<Obstacle> Subscription::load_and_subscribe() {
  std::optional<Obstacle> first;
  const std::vector<std::string> candidates = cupti_candidates();
  for (const std::string& path : candidates) {
    void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) continue;
    cupti_.path = path;
    std::optional<Obstacle> obstacle = bind_cupti(library, cupti_);
    if (!obstacle) obstacle = subscribe();
    is_loaded_ = !obstacle || is_busy(*obstacle);
    if (is_loaded_) return obstacle;
    if (!first) first = obstacle;
  }
  return first.value_or(Obstacle{candidates.size() == 1
                                     ? "CUPTI cannot be loaded from " + candidates.front()
                                     : "there is no CUPTI (libcupti.so.12 or libcupti.so.13)",
                                 "install it, as with `pip install nvidia-cuda-cupti` (for CUDA 12, "
                                 "nvidia-cuda-cupti-cu12), and set OPSCOPE_CUPTI to its path"});
}

std::optional<Obstacle> Subscription::take() { return is_loaded_ ? subscribe() : load_and_subscribe(); }

bool Subscription::is_busy(const Obstacle& obstacle) { return obstacle.cause == kHeld; }

void Subscription::release() {
  if (handle_ != nullptr) cupti_.cuptiUnsubscribe(std::exchange(handle_, nullptr));
}

// CUPTI's guide says that the end of a CUDA call is the safe place for cuptiFinalize, so this makes one.
void Subscription::finalize(const Driver& driver) {
  if (cupti_.shared != nullptr) return release();
  cupti_.cuptiEnableCallback(1, handle_, CUPTI_CB_DOMAIN_DRIVER_API,
                             CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount);
  is_finalizing_ = true;
  int count = 0;
  driver.cuDeviceGetCount(&count);
  is_finalizing_ = false;
  release();
}

void Subscription::hear(const CUpti_CallbackData& call) {
  if (!is_finalizing_ || call.callbackSite != CUPTI_API_EXIT || handle_ == nullptr) return;
  release();
  cupti_.cuptiFinalize();
}

}  // namespace opscope::cuda
