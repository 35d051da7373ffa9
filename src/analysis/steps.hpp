#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/durations.hpp"
#include "model/tables.hpp"

namespace opscope {

enum class Part : uint8_t { compute, communication, memory, runtime, data, host, other };
inline constexpr size_t kPartCount = 7;
inline constexpr std::array<std::string_view, kPartCount> kPartNames = {
    "compute", "communication", "memory", "runtime", "data", "host", "other"};
using PartTimes = std::array<int64_t, kPartCount>;

struct StepPhases {
  int64_t interval_ns = 0;
  int64_t forward_backward_ns = 0;
  int64_t tail_ns = 0;
};

struct StepSplit {
  int32_t rank = 0;
  int64_t index = 0;
  std::string label;
  bool warmup = false;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  PartTimes parts_ns{};  // they sum to duration_ns
  std::optional<StepPhases> phases;
};

struct StepsResult {
  struct Unfinished {
    int32_t rank;
    int64_t index;
    int64_t open_ns;
  };

  std::vector<StepSplit> rows;
  std::vector<Unfinished> unfinished;
  bool has_device = false;  // without one, operators are the compute

  void merge(StepsResult other);
};

// Each finished step's time, split into the seven parts.
StepsResult analyse_steps(const Tables& tables);

// The steps of one label. Warm-up steps are counted apart, unless there are no others.
struct StepStatistics {
  std::string label;
  uint64_t steps = 0;
  int64_t total_ns = 0;
  PartTimes parts_ns{};
  Percentiles percentiles;
  int32_t slowest_rank = 0;
  int64_t slowest_index = 0;
  uint64_t warmup_steps = 0;
  int64_t warmup_ns = 0;
};

// The label with the most time comes first.
std::vector<StepStatistics> step_statistics(std::span<const StepSplit> rows);

}  // namespace opscope
