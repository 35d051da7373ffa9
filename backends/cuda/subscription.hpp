#pragma once

#include "libraries.hpp"

namespace opscope::cuda {

// CUPTI's subscription, which all profilers in a process compete for, unless one has made it shared. One
// thread at a time may use this.
class Subscription {
 public:
  Subscription(Cupti& cupti, CUpti_CallbackFunc callback) : cupti_(cupti), callback_(callback) {}

  // It loads CUPTI if need be. After an obstacle, no call to CUPTI may follow but another take.
  std::optional<Obstacle> take();
  static bool is_busy(const Obstacle& obstacle);
  CUpti_SubscriberHandle handle() const { return handle_; }

  // For a profiler that takes CUPTI as it is.
  void release();
  // For one that finalizes CUPTI at its own stop, and so expects to find it fresh.
  void finalize(const Driver& driver);
  // For the driver's calls that the callback hears meanwhile.
  void hear(const CUpti_CallbackData& call);

 private:
  std::optional<Obstacle> load_and_subscribe();
  std::optional<Obstacle> subscribe();

  Cupti& cupti_;
  CUpti_CallbackFunc callback_;
  CUpti_SubscriberHandle handle_ = nullptr;
  bool is_loaded_ = false;
  static inline thread_local bool is_finalizing_ = false;
};

}  // namespace opscope::cuda
