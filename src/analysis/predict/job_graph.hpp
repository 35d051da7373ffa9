#pragma once

#include <set>

#include "analysis/predict/excerpt.hpp"
#include "analysis/ranks/collective_match.hpp"

namespace opscope {

// The excerpts of all ranks as one graph, in which no rank leaves a collective before all have come to it.
class JobGraph {
 public:
  // When each point comes, and by which edge.
  struct Run {
    std::vector<int64_t> times_ns;
    std::vector<uint32_t> bindings;
  };

  // What is to change, beside the links' lengths.
  struct Rules {
    std::optional<size_t> scenario;
    bool joins_ranks = true;
    std::optional<int32_t> unawaited_rank;
    bool starts_idle =
        false;  // without the backlog; otherwise its part before the first step stays as measured
  };

  // The excerpts must outlive this. `matched` is of `ranks`.
  JobGraph(std::span<const Excerpt> excerpts, std::span<const RankCollectives> ranks,
           const MatchedCollectives& matched);

  Run replay(const Rules& rules) const;
  int64_t time_ns(const Run& run, size_t place, PointId point) const {
    return run.times_ns[number(place, point)];
  }

  // Calls visit(place, link, share) for each link on the way back from one point of a rank to the time of
  // another, with the share of its length in the first scenario that lies between them.
  void walk_back(const Run& run, size_t place, PointId from, PointId until,
                 const std::function<void(size_t, uint32_t, double)>& visit) const;

  uint64_t broken_cycles() const { return broken_cycles_; }
  uint64_t joined_collectives(size_t place) const { return joined_[place]; }
  // The time in receives whose senders may be in the trace, which does not name them.
  int64_t blind_ns(size_t place) const { return blind_ns_[place]; }

 private:
  static constexpr uint32_t kNoEdge = UINT32_MAX;

  struct Edge {
    // An arrival leads to the moment at which all have come, and a departure from it.
    enum class Role : uint8_t { link, joined_link, arrival, departure };

    uint32_t from, to;
    uint32_t place, link;
    Role role = Role::link;
    int64_t offset_ns = 0;    // between the clocks of its two points
    int64_t transfer_ns = 0;  // of a collective, what was left when all had come
  };

  // A rank's part in a collective.
  struct Party {
    size_t edge;
    int64_t offset_ns;  // how far its clock is behind
    uint32_t comes;     // the point from which the others need not wait for it
    int64_t end_ns;     // on the first rank's clock; its link may end sooner, where its thread woke
  };

  uint32_t number(size_t place, PointId point) const { return firsts_[place] + static_cast<uint32_t>(point); }
  void join_collectives(std::span<const RankCollectives> ranks, const MatchedCollectives& matched);
  // Of the edges that no collective has taken.
  void join_transfers(std::span<const RankCollectives> ranks, const MatchedCollectives& matched,
                      const std::set<size_t>& lone);
  void join(std::span<const Party> parties, int64_t all_come_ns, int64_t clock_error_ns);
  void put_in_order();
  int64_t length_ns(const Edge& edge, const Rules& rules) const;

  std::span<const Excerpt> excerpts_;
  std::vector<uint32_t> firsts_;  // each excerpt's first point
  std::vector<int64_t> measured_ns_;
  std::vector<Edge> edges_;  // each comes after all that lead to its `from`
  std::vector<uint64_t> joined_;
  std::vector<int64_t> blind_ns_;
  uint64_t broken_cycles_ = 0;
};

}  // namespace opscope
