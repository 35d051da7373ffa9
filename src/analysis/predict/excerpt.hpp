#pragma once

#include <functional>

#include "analysis/pieces.hpp"
#include "analysis/predict/changes.hpp"
#include "analysis/predict/dependencies.hpp"
#include "analysis/ranks/collective_match.hpp"

namespace opscope {

// All that a replay needs of one rank: the dependencies of some steps from the middle of its run, as many as
// take a bounded memory. It needs nothing of the tables.
struct Excerpt {
  // Of its steps, in light mode. `detailed` ones lie among light ones, and the `opening` before them all.
  enum class Kind : uint8_t { any, light, detailed, opening };

  struct Step {
    int64_t index = 0;
    PointId begin = PointId::none, done = PointId::none;
    PointId since = PointId::none;  // the end of the step before, or else `begin`
  };

  // A send or a receive. Its link is only the part that a thread waited for.
  struct Transfer {
    uint32_t link = 0;
    Direction direction = Direction::none;
    Interval time;
    PointId posted = PointId::none;
    int64_t channel = 0;  // that it shares with its partner, if the trace tells
  };

  // What a link's time is made of in the first scenario.
  struct Ingredient {
    uint32_t link = 0, owner = 0;
    int64_t time_ns = 0;
  };

  int32_t rank = 0;
  std::string label;
  uint64_t all_steps = 0;  // that could have been chosen; 0 where the trace has none
  Kind kind = Kind::any;
  bool is_stretch = false;  // of a trace that has no steps, and is too long to be replayed whole
  // What does not fit in memory: one step, or all that happens until the steps' tasks have run.
  enum class TooLarge : uint8_t { nothing, steps, queue };
  TooLarge too_large = TooLarge::nothing;
  // Its steps are JAX's calls. Light ones have those too, and detailed ones keep them from overlapping
  // Python.
  bool is_of_calls = false;
  std::vector<int64_t> times_ns;
  std::vector<Link> links;                       // in the order of `to`
  std::vector<std::vector<int64_t>> lengths_ns;  // for each scenario, of each link
  std::vector<Step> steps;                       // that count
  std::vector<uint32_t> collectives;             // links
  std::vector<Transfer> transfers;               // among those
  std::optional<RankCollectives> to_match;       // where the rank's facts are a sample's, which may lack them
  // Only where an explanation was asked for:
  std::vector<Ingredient> ingredients;                      // in the order of their links
  std::vector<std::pair<std::string, std::string>> owners;  // names and kinds
  // For each change of the first scenario that met nothing, the names nearest to its pattern.
  std::vector<std::optional<std::vector<std::string>>> unmet;
};

enum class Explain : bool { no, yes };

// Whether light steps lack what it would change. A pattern may match operators beside what they have.
bool needs_detail(const Scenario& scenario, bool has_device);

// One for each rank. A rank with nothing to replay has no steps in its.
std::vector<Excerpt> excerpts_of(const Trace& trace, std::span<const Scenario> scenarios, Explain explain);

// The same in two parts, for a caller that reads the rank anyway. There is no piece where it would depend on
// the scenarios, or the rank has no steps.
std::optional<Piece> piece_to_replay(const Trace& trace, size_t place);
Excerpt excerpt_in(const Trace& trace, const Tables& tables, const Tables& rank,
                   std::span<const Scenario> scenarios);

using TakeExcerpts = std::function<std::vector<Excerpt>(const std::vector<Scenario>& scenarios)>;

}  // namespace opscope
