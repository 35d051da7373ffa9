#pragma once

#include "analysis/devices/idle.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {

// Why none of a rank's devices had work, in the steps that are judged; with no steps, between its tasks.
struct Stalls {
  struct Sync {
    int64_t calls = 0;
    int64_t blocked_ns = 0;
    int64_t idle_ns = 0;  // afterwards, for want of the lead that it cost the host
  };

  int64_t judged_ns = 0;
  int64_t idle_ns = 0;
  int64_t input_ns = 0;
  int64_t sync_ns = 0;    // the sum of their idle time
  int64_t launch_ns = 0;  // the host had not launched the next task, and no input or sync explains that
  int64_t delayed_ns = 0, unknown_ns = 0;  // as IdleCauses has them
  int64_t long_waits_ns = 0;               // of the time with no launch, stretches of a millisecond or more
  int64_t tasks = 0, task_ns = 0;
  TimeByScope host_scopes;            // while the next task was not launched
  std::map<std::string, Sync> syncs;  // by the outermost operator around the call
  // What joins the windows of a long recording: the lead that is left at the end and whose it is, and the
  // idle time that an earlier window's lead would explain.
  int64_t lead_ns = 0, unmet_ns = 0;
  std::string lead_place;
  bool drops_lead = false;

  void charge(const std::string& place, int64_t cost_ns);
  void merge(const Stalls& other);
};

Stalls analyse_stalls(const Tables& tables, std::span<const Interval> bounds, const StepChoice& choice,
                      IdleTimes& idle_times);

}  // namespace opscope
