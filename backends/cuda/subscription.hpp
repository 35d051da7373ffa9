#pragma once

#include "libraries.hpp"

namespace opscope::cuda {

// CUPTI's one subscription, which all profilers in a process compete for. One thread at a time may use this.
class Subscription {
 public:
  Subscription(Cupti& cupti, CUpti_CallbackFunc callback) : cupti_(cupti), callback_(callback) {}

  // The first call loads CUPTI. After an obstacle no more calls to CUPTI may follow, so every later take
  // gives the same.
  std::optional<Obstacle> take();
  void release();
  CUpti_SubscriberHandle handle() const { return handle_; }

  // PyTorch up to 2.13 subscribes at its first profile and never lets go, though it needs the subscription
  // only to start. Call this while nobody is subscribed, just before a profile, and the next take() ends
  // PyTorch's subscription.
  void expect_pytorch();

 private:
  std::optional<Obstacle> load_and_subscribe();
  std::optional<Obstacle> subscribe();
  std::optional<Obstacle> end_pytorchs();

  enum class PyTorch : uint8_t { not_seen, subscribed, ended };

  Cupti& cupti_;
  CUpti_CallbackFunc callback_;
  CUpti_SubscriberHandle handle_ = nullptr;  // the last that we had
  std::optional<Obstacle> obstacle_;
  PyTorch pytorch_ = PyTorch::not_seen;
};

}  // namespace opscope::cuda
