#pragma once

#include "analysis/predict/excerpt.hpp"
#include "analysis/ranks/ranks.hpp"

namespace opscope {

// A replay that is further than this from the measured step predicts nothing.
inline constexpr double kMostReplayError = 0.05;

struct Prediction {
  struct Limit {
    std::string name, kind;
    int64_t time_ns = 0;  // in the mean step
  };

  struct LinkCount {
    uint64_t all = 0, inferred = 0;
    int64_t unexplained_ns = 0;  // in the mean step
  };

  int32_t rank = 0;
  std::string label;
  uint64_t steps = 0;      // that were replayed; 0 if there was nothing to replay
  uint64_t all_steps = 0;  // 0 where the trace has none, and was replayed as one
  int64_t first_step = 0, last_step = 0;
  Excerpt::Kind kind = Excerpt::Kind::any;
  bool is_stretch = false;
  int64_t measured_ns = 0, replayed_ns = 0;  // the median step's
  int64_t mean_ns = 0;                       // as replayed, with the time since the step before
  std::optional<int64_t> predicted_ns;
  std::optional<int64_t> gain_ns;  // in the mean step, with the time since the step before
  std::vector<Limit> limits;       // the critical path after the change, the most first
  std::array<LinkCount, kLinkTypeNames.size()> links{};
  uint64_t broken_cycles = 0, joined_collectives = 0, lone_collectives = 0;
  Excerpt::TooLarge too_large = Excerpt::TooLarge::nothing;
  bool lacks_senders = false;        // of receives that take much of the steps
  std::vector<Change> idle_changes;  // that met nothing

  double replay_error() const {
    return measured_ns > 0 ? static_cast<double>(replayed_ns - measured_ns) / static_cast<double>(measured_ns)
                           : 0;
  }
};

// One for each scenario of the excerpts. Only the first can have limits. Throws Error if excerpts with an
// explanation say that a pattern matches nothing. The straggler is looked for unless it is given.
std::vector<Prediction> predict(std::span<const Excerpt> excerpts, std::span<const RankFacts> ranks,
                                std::span<const Scenario> scenarios, std::optional<int32_t> straggler = {});

}  // namespace opscope
