#include "subscription.hpp"

#include <dlfcn.h>

namespace opscope::cuda {
namespace {

constexpr const char* kHeld = "another profiler holds CUPTI";

}  // namespace

std::optional<Obstacle> Subscription::subscribe() {
  CUpti_SubscriberHandle handle = nullptr;
  const CUptiResult result = cupti_.cuptiSubscribe(&handle, callback_, nullptr);
  // No more calls may follow this one, not even for its text.
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return Obstacle{kHeld, "run without Nsight, or import opscope before torch.profiler is first used"};
  }
  if (result != CUPTI_SUCCESS) {
    return Obstacle{cupti_.path + " refuses to subscribe: " + cupti_.describe(result),
                    "set OPSCOPE_CUPTI to a CUPTI that is no newer than the driver"};
  }
  handle_ = handle;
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
    if (!obstacle || obstacle->cause == kHeld) return obstacle;
    if (!first) first = obstacle;
  }
  return first.value_or(Obstacle{candidates.size() == 1
                                     ? "CUPTI cannot be loaded from " + candidates.front()
                                     : "there is no CUPTI (libcupti.so.12 or libcupti.so.13)",
                                 "install it, as with `pip install nvidia-cuda-cupti` (for CUDA 12, "
                                 "nvidia-cuda-cupti-cu12), and set OPSCOPE_CUPTI to its path"});
}

std::optional<Obstacle> Subscription::end_pytorchs() {
  pytorch_ = PyTorch::ended;
  // A handle that lies in CUPTI's own image is its one slot, and so names whoever is subscribed. Any other
  // is ours alone, and may have been freed.
  if (Dl_info place{}; dladdr(handle_, &place) == 0)
    return Obstacle{"torch.profiler keeps CUPTI once it has run", "use it in a run of its own"};
  cupti_.cuptiUnsubscribe(handle_);
  return std::nullopt;
}

std::optional<Obstacle> Subscription::take() {
  if (!obstacle_ && pytorch_ == PyTorch::subscribed) obstacle_ = end_pytorchs();
  if (!obstacle_) obstacle_ = handle_ != nullptr ? subscribe() : load_and_subscribe();
  return obstacle_;
}

void Subscription::release() { cupti_.cuptiUnsubscribe(handle_); }

void Subscription::expect_pytorch() {
  if (pytorch_ != PyTorch::not_seen) return;
  // Only a subscription of our own tells the slot's handle.
  if (handle_ == nullptr && !take()) release();
  pytorch_ = PyTorch::subscribed;
}

}  // namespace opscope::cuda
