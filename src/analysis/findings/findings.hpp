#pragma once

#include <functional>
#include <variant>

#include "analysis/devices/devices.hpp"
#include "analysis/devices/stalls.hpp"
#include "analysis/kernels/kernel_symptoms.hpp"
#include "analysis/memory/memory.hpp"
#include "analysis/ranks/ranks.hpp"
#include "analysis/requests/slow_requests.hpp"
#include "analysis/stacks/code_evidence.hpp"
#include "analysis/stacks/moments.hpp"
#include "analysis/steps/step_profile.hpp"

// What is wrong with a run, and the evidence. docs/findings.md gives the rules; the report has the words.
namespace opscope {

using NamedTime = std::pair<std::string, int64_t>;

struct InputBound {
  int64_t worst_ns = 0;  // in one step
  std::string scope;
  bool is_in_workers = false;  // the finding's source is
};

struct LaunchBound {
  int64_t idle_ns = 0;
  int64_t tasks = 0, task_ns = 0;
  bool in_long_waits = false;  // the host does other work, rather than launch too slowly
  std::vector<NamedTime> scopes;
  size_t devices = 0;
  int64_t recording_ns = 0;   // what detail adds to a step, which is left out of the cost
  int64_t judged_ns = 0;      // that the idle time and the tasks are of. It lacks the time between steps.
  int64_t least_cost_ns = 0;  // that is worth the finding
};

// Idle time that the host is not known to have caused.
struct IdleDevice {
  int64_t delayed_ns = 0, unknown_ns = 0;
};

struct HostSync {
  std::vector<std::pair<std::string, Stalls::Sync>> places;  // the costliest first
};

struct ExposedCommunication {
  int64_t all_ns = 0;  // hidden or not; 0 if unknown
  NamedTime most;
  double waiting_share = 0;  // of the rank's time in matched collectives
  int32_t most_often_last = 0;
};

struct SlowStep {
  struct Difference {
    StepProfile::Key key;
    StepProfile::Work slow, typical;
  };

  uint64_t count = 0;
  StepSplit slowest, typical;
  std::vector<Difference> differences;  // the largest first
  std::vector<int64_t> host_starts_ns;  // of all the slow ones, in order
  bool had_no_core = false;             // for most of their extra time
  bool counts_time_before = false;      // each step has the time since the one before
};

struct Recompilation {
  uint64_t count = 0;  // of steps
  std::vector<int64_t> first_steps;
  std::string function, guard;  // empty where the compiler does not say
};

struct SlowCopies {
  std::string name;
  uint64_t count = 0;
  std::optional<int64_t> bytes;
  std::optional<double> bytes_per_second;
  bool is_pageable = false;
};

struct MemoryGrowth {
  int32_t device = 0;
  int64_t bytes_per_step = 0, end_bytes = 0;
  std::optional<MemoryUse::Grower> grower;
  // It is of a whole process, which may be a helper, and not of an allocator.
  bool is_resident = false, is_helper = false;
  int64_t limit_bytes = 0;  // 0 if there is none
};

struct DataLoss {
  Quality quality;
};

struct Finding {
  std::variant<InputBound, LaunchBound, HostSync, ExposedCommunication, RanksResult::Straggler, SlowStep,
               Recompilation, SlowCopies, MemoryGrowth, DataLoss, IdleDevice, HostCode, HostWait, StepDrift,
               CpuStarved, Unfused, SlowProducts, SlowRequests>
      evidence;
  int64_t cost_ns = 0;
  int64_t whole_ns = 0;         // the time that was judged
  uint64_t steps = 0;           // in that time; 0 where the trace has none
  std::optional<int32_t> rank;  // where it costs most; the figures are that rank's
  uint32_t ranks = 1;           // that have it
  std::optional<Blame> blame;
  // By the places of ranks that have the same source, its nodes there. A cure holds for them too.
  std::map<size_t, std::vector<uint32_t>> nodes_of_ranks;
  std::optional<int64_t> every_steps;
  struct Since {
    int64_t time_ns;
    std::optional<int64_t> step;  // unless numbers come again
  };
  std::optional<Since> since;      // where only the steps from then on were judged
  std::optional<int64_t> gain_ns;  // in a step, by a replay with its cure
  // The steps that were judged. `few_detailed` stand for a run of light ones. A fault of the opening does not
  // show in the light steps after it. The `slowest` are only some of a long run's slow ones.
  enum class Among : uint8_t { all, light, detailed, few_detailed, opening, slowest };
  Among among = Among::all;
  double stands_for = 1;  // as StepChoice's

  int64_t run_cost_ns() const {
    return stands_for == 1 ? cost_ns
                           : static_cast<int64_t>(std::min(static_cast<double>(cost_ns) * stands_for, 9e18));
  }
  std::string_view id() const {
    constexpr std::string_view kIds[] = {
        "input-bound",   "launch-bound", "host-sync",     "exposed-communication",
        "straggler",     "slow-step",    "recompilation", "slow-copies",
        "memory-growth", "data-loss",    "idle-device",   "host-code",
        "host-wait",     "step-drift",   "cpu-starved",   "unfused",
        "slow-product",  "slow-requests"};
    return kIds[evidence.index()];
  }
};

// A sample of the slowest steps says nothing of how many the others are.
inline void measure_against_run(Finding& finding, const StepChoice& choice) {
  if (choice.run_steps == 0) return;
  finding.steps = choice.run_steps;
  finding.whole_ns = choice.run_ns;
}

// What the findings need of one rank, beside its RankFacts.
struct Symptoms {
  struct Copies {
    uint64_t count = 0;
    int64_t time_ns = 0, bytes = 0, timed_ns = 0;
  };

  StepChoice choice;
  int64_t duration_ns = 0;
  int64_t recording_ns = 0;  // what detail adds to a step, where light ones tell
  uint64_t lost_tasks = 0;   // at unknown times, so that no gap stands for them
  DevicesResult devices;
  Stalls stalls;
  MemoryResult memory;
  std::map<std::string, Copies> copies;  // to or from the host, or between devices
  StackSymptoms stacks;
  KernelSymptoms kernels;

  void merge(Symptoms later);
};

// `rank` is the whole of which `tables` is a piece, or the same.
Symptoms symptoms_of(const Tables& tables, const Tables& rank, std::span<const Interval> step_bounds,
                     const TasksResult& tasks);

// Gives the profile of a slow step, as set 0, and of a typical one of its rank, as set 1.
using LookAtSteps = std::function<StepProfile(const StepSplit& slow, const StepSplit& typical)>;

// At most one of each id, the costliest first. The spans have an entry for each rank.
std::vector<Finding> find_faults(std::span<const RankFacts> facts, std::span<const Symptoms> symptoms,
                                 const LookAtSteps& look);

}  // namespace opscope
