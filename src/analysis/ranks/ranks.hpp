#pragma once

#include <map>
#include <optional>

#include "analysis/devices/tasks.hpp"
#include "analysis/ranks/collective_match.hpp"
#include "analysis/scopes/ops.hpp"
#include "analysis/steps/steps.hpp"

namespace opscope {

// All that `ranks` needs of one rank.
struct RankFacts {
  RankCollectives collectives;
  StepsResult steps;
  int32_t world_size = 0;
  bool is_duplicate = false;  // several processes had the rank at once
  bool ended_early = false;
  int64_t first_ns = 0;  // when its trace begins
  // The self time of each name after warm-up, and the part of a step that it counts in.
  std::map<std::pair<Part, std::string>, int64_t> self_ns;
  uint64_t sampled_from = 0;  // so many steps, where these are the facts of a sample
  size_t ranks_read = 1;

  void merge(RankFacts later);
  // For a sample, once all is merged: leaves out the steps that its pieces have only a part of.
  void trim_sample(const Tables& rank);
};

// `rank` is the whole of which `tables` is a piece, or the same.
RankFacts rank_facts(const Tables& tables, const Tables& rank);
// The same from answers that are at hand. `ops` are by name, since warm-up.
RankFacts rank_facts_from(const Tables& tables, const Tables& rank, StepsResult steps, const OpsResult& ops,
                          const TasksResult& tasks);

// Of each rank, or of a sample of its steps.
std::vector<RankFacts> judged_ranks(const Trace& trace);

struct RanksResult {
  // Warm-up steps and light mode's detailed steps are left out, where there are others.
  struct Row {
    int32_t rank = 0;
    std::string host;
    uint64_t steps = 0;
    int64_t step_ns = 0;  // the median
    uint64_t collectives = 0;
    // Time inside matched collectives, where overlapping ones count once: until all ranks had arrived, and
    // afterwards.
    int64_t wait_ns = 0, transfer_ns = 0;
    uint64_t last_arrivals = 0;
    int64_t late_ns = 0;  // in its median step, how long the typical other rank waited for it
    int64_t clock_offset_ns = 0;
    int64_t startup_ns = 0;  // waiting in collectives that it entered before another rank's trace began
  };

  struct Group {
    uint64_t count = 0;
    int64_t bytes = 0, wait_ns = 0, transfer_ns = 0;  // summed over its collectives and their ranks
    int64_t stands_for = 1;
  };

  struct Straggler {
    int32_t rank = 0;
    int64_t late_ns = 0;
    uint64_t late_steps = 0, steps = 0;
    Part part = Part::other;
    int64_t excess_ns = 0;  // of that part in a step, over the typical other rank's
    std::string scope;      // the name with the most of that, if one stands out
    bool has_steps = true;  // without them, `steps` are equal shares of the collectives
    // Where it is late in only some steps, those from the first to the last. Its times are then of the late
    // ones.
    std::optional<NumberRange> spell;
    std::vector<int32_t> alike;  // other ranks that are stragglers too, and at least half as late

    // Of the steps, those that its times stand for.
    double share() const { return spell ? static_cast<double>(late_steps) / static_cast<double>(steps) : 1; }
  };

  enum class NoStraggler : uint8_t {
    one_rank,
    no_collectives,
    order_refused,
    too_few_steps,
    missing_ranks,
    even,
    no_waits,
    most_are_late
  };

  std::vector<Row> rows;
  std::map<std::pair<std::string, std::string>, Group> groups;  // by group and name
  MatchedCollectives::By matched_by = MatchedCollectives::By::nothing;
  uint64_t matched = 0, matched_by_order = 0, unmatched = 0;
  bool order_was_refused = false;
  int64_t clock_error_ns = 0, end_spread_ns = 0;
  bool has_many_clocks = false;
  std::optional<Straggler> straggler;
  NoStraggler why_none = NoStraggler::even;
  std::optional<Straggler> early;  // where most are late, as find_early_rank() gives it
  std::vector<int32_t> missing, duplicate, ended_early;
  uint64_t sampled_steps = 0, sampled_from = 0;  // of all ranks that were sampled
  int64_t stands_for = 1;                        // the most of any group
};

// What each rank that is there once brings to match_collectives().
std::vector<RankCollectives> collectives_to_match(std::span<const RankFacts> all,
                                                  SampledBy sampled_by = SampledBy::order);

// Who waits for whom. The ranks are in ascending order.
RanksResult analyse_ranks(std::span<const RankFacts> all);

}  // namespace opscope
