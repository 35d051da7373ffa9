#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/durations.hpp"
#include "analysis/steps/step_phases.hpp"

namespace opscope {

enum class Part : uint8_t { compute, communication, memory, runtime, data, host, other };
inline constexpr size_t kPartCount = 7;
inline constexpr std::array<std::string_view, kPartCount> kPartNames = {
    "compute", "communication", "memory", "runtime", "data", "host", "other"};
using PartTimes = std::array<int64_t, kPartCount>;

// The part that a scope counts in while nothing of an earlier part is going on.
Part part_of(ScopeKind kind, bool has_device);

struct StepSplit {
  int32_t rank = 0;
  int64_t index = 0;
  std::string label;
  bool warmup = false;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  PartTimes parts_ns{};  // they sum to duration_ns
  std::optional<StepPhases> phases;
  std::vector<StepCollective> collectives;
  // As StepRow's. A bare step has no parts.
  bool detailed = false, slow = false, bare = false, in_gap = false;

  int64_t host_start_ns = 0;  // with the rank and the index, it tells the step from all others
  // Since the step before, in which time a loop may wait for its input.
  int64_t input_before_ns = 0, communication_before_ns = 0;
  int64_t compile_ns = 0;  // in it, and since the step before
  // Of a piece's row: an earlier piece may have more of it; and it begins in another piece.
  bool is_partial = false, is_rest = false;
  bool goes_on = false;        // in a later piece
  bool follows_a_gap = false;  // not all was recorded since the step before
  // The time since the step before, where this one's number is not the next and yet no step is missing.
  int64_t renumbered_after_ns = 0;
  int64_t pause_ns = 0;  // of a turn: the time before its step that is neither input nor communication
};

struct StepsResult {
  struct Unfinished {
    int32_t rank;
    int64_t index;
    int64_t open_ns;
  };

  std::vector<StepSplit> rows;
  std::vector<Unfinished> unfinished;
  bool has_device = false;          // without one, operators are the compute
  bool splits_light_steps = false;  // by their tasks

  void merge(StepsResult other);
};

// Each finished step's time, split into the seven parts.
StepsResult analyse_steps(const Tables& tables);
// For a caller that has step_bounds() already.
StepsResult analyse_steps_within(const Tables& tables, std::span<const Interval> bounds);

// A step together with the time since the one before it, if there is one.
StepSplit turn_of(const StepSplit& step, const StepSplit* before);
std::vector<StepSplit> turns_of(std::span<const StepSplit> steps);

}  // namespace opscope
