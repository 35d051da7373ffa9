#include "analysis/predict/job_graph.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "analysis/durations.hpp"
#include "analysis/predict/scaler.hpp"
#include "analysis/predict/transfers.hpp"

namespace opscope {
namespace {

// Ranks of one host stamp the ends of a collective this far apart.
constexpr int64_t kStampErrorNs = 100'000;

int64_t later_by(int64_t time_ns, int64_t length_ns) {
  return std::clamp(time_ns + std::clamp(length_ns, -kTimeLimitNs / 2, kTimeLimitNs / 2), 1 - kTimeLimitNs,
                    kTimeLimitNs - 1);
}

}  // namespace

JobGraph::JobGraph(std::span<const Excerpt> excerpts, std::span<const RankCollectives> ranks,
                   const MatchedCollectives& matched)
    : excerpts_(excerpts), joined_(excerpts.size()), blind_ns_(excerpts.size()) {
  size_t most_edges = 0;
  for (const Excerpt& excerpt : excerpts) most_edges += excerpt.links.size() + 2 * excerpt.collectives.size();
  edges_.reserve(most_edges);
  for (uint32_t place = 0; place < excerpts.size(); ++place) {
    const Excerpt& excerpt = excerpts[place];
    firsts_.push_back(static_cast<uint32_t>(measured_ns_.size()));
    measured_ns_.insert(measured_ns_.end(), excerpt.times_ns.begin(), excerpt.times_ns.end());
    for (uint32_t row = 0; row < excerpt.links.size(); ++row)
      edges_.push_back(
          {number(place, excerpt.links[row].from), number(place, excerpt.links[row].to), place, row});
  }
  join_collectives(ranks, matched);
  put_in_order();
}

void JobGraph::join_collectives(std::span<const RankCollectives> ranks, const MatchedCollectives& matched) {
  std::multimap<std::pair<int32_t, int64_t>, size_t> by_start;
  size_t first_edge = 0;
  for (const Excerpt& excerpt : excerpts_) {
    for (const uint32_t row : excerpt.collectives)
      by_start.emplace(std::pair(excerpt.rank, measured_ns_[edges_[first_edge + row].from]),
                       first_edge + row);
    first_edge += excerpt.links.size();
  }
  for (const auto& members : matched.collectives) {
    std::vector<Party> found;
    int64_t all_come_ns = -kTimeLimitNs;
    for (const auto& [rank, part, time] : members) {
      const auto known = by_start.find({ranks[rank].rank, part->time.start_ns});
      if (known == by_start.end()) continue;
      found.push_back(
          {known->second, time.start_ns - part->time.start_ns, edges_[known->second].from, time.end_ns});
      all_come_ns = std::max(all_come_ns, time.start_ns);
      by_start.erase(known);
    }
    if (found.size() > 1) join(found, all_come_ns, matched.clock_error_ns);
  }
  std::set<size_t> lone;
  for (const auto& entry : by_start) lone.insert(entry.second);
  join_transfers(ranks, matched, lone);
}

void JobGraph::join_transfers(std::span<const RankCollectives> ranks, const MatchedCollectives& matched,
                              const std::set<size_t>& lone) {
  std::map<int32_t, int64_t> offsets_ns;
  for (size_t rank = 0; rank < matched.offsets_ns.size(); ++rank)
    offsets_ns[ranks[rank].rank] = -matched.offsets_ns[rank];
  std::vector<PlacedTransfer> transfers;
  size_t first_edge = 0;
  for (uint32_t place = 0; place < excerpts_.size(); ++place) {
    const int64_t offset_ns = offsets_ns[excerpts_[place].rank];
    for (Excerpt::Transfer row : excerpts_[place].transfers) {
      row.time = {later_by(row.time.start_ns, offset_ns), later_by(row.time.end_ns, offset_ns)};
      if (lone.contains(first_edge + row.link))
        transfers.push_back({place, first_edge + row.link, row, offset_ns});
    }
    first_edge += excerpts_[place].links.size();
  }
  for (const TransferPair& pair :
       pair_transfers(transfers, excerpts_.size(), matched.clock_error_ns + kStampErrorNs)) {
    std::vector<Party> parties;
    int64_t all_come_ns = -kTimeLimitNs;
    for (const PlacedTransfer& own : pair) {
      parties.push_back({own.edge, own.offset_ns, number(own.place, own.row.posted),
                         later_by(measured_ns_[edges_[own.edge].to], own.offset_ns)});
      all_come_ns = std::max(all_come_ns, later_by(measured_ns_[parties.back().comes], own.offset_ns));
    }
    join(parties, all_come_ns, matched.clock_error_ns);
  }
  for (const PlacedTransfer& own : transfers) {
    const Edge& edge = edges_[own.edge];
    if (excerpts_.size() > 1 && edge.role == Edge::Role::link && own.row.channel == 0 &&
        own.row.direction == Direction::receive)
      accumulate(blind_ns_[own.place], measured_ns_[edge.to] - measured_ns_[edge.from]);
  }
}

void JobGraph::join(std::span<const Party> parties, int64_t all_come_ns, int64_t clock_error_ns) {
  const auto all_come = static_cast<uint32_t>(measured_ns_.size());
  measured_ns_.push_back(all_come_ns);
  for (const auto& [row, offset_ns, comes, end_ns] : parties) {
    const Edge own = edges_[row];
    ++joined_[own.place];
    edges_.push_back({comes, all_come, own.place, own.link, Edge::Role::arrival, offset_ns});
    const int64_t transfer_ns =
        measured_ns_[own.to] - std::max(all_come_ns - offset_ns, measured_ns_[own.from]);
    // A broadcast's root need not wait.
    if (std::max(transfer_ns, end_ns - all_come_ns) < -clock_error_ns - kStampErrorNs) continue;
    edges_[row].role = Edge::Role::joined_link;
    edges_[row].transfer_ns = std::max<int64_t>(transfer_ns, 0);
    edges_.push_back({all_come, own.to, own.place, own.link, Edge::Role::departure, -offset_ns, transfer_ns});
  }
}

// Kahn's algorithm. Where nothing can go on, the earliest point goes without the edges that it still lacks.
void JobGraph::put_in_order() {
  const size_t count = measured_ns_.size();
  std::vector<uint32_t> lacks(count), firsts(count + 1), outgoing(edges_.size());
  for (const Edge& edge : edges_) {
    ++lacks[edge.to];
    ++firsts[edge.from];
  }
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (auto row = static_cast<uint32_t>(edges_.size()); row-- > 0;)
    outgoing[--firsts[edges_[row].from]] = row;
  std::vector<uint32_t> ready, by_time;
  for (uint32_t point = 0; point < count; ++point) {
    if (lacks[point] == 0) ready.push_back(point);
  }
  std::vector<Edge> ordered;
  ordered.reserve(edges_.size());
  for (size_t done = 0; done < count; ++done) {
    if (ready.empty()) {
      for (uint32_t point = 0; point < count && broken_cycles_ == 0; ++point) by_time.push_back(point);
      if (broken_cycles_++ == 0)
        std::ranges::stable_sort(by_time, std::greater(),
                                 [&](uint32_t point) { return measured_ns_[point]; });
      while (lacks[by_time.back()] == 0) by_time.pop_back();
      lacks[ready.emplace_back(by_time.back())] = 0;
    }
    const uint32_t point = ready.back();
    ready.pop_back();
    for (uint32_t at = firsts[point]; at < firsts[point + 1]; ++at) {
      const Edge& edge = edges_[outgoing[at]];
      if (lacks[edge.to] == 0) continue;
      ordered.push_back(edge);
      if (--lacks[edge.to] == 0) ready.push_back(edge.to);
    }
  }
  edges_ = std::move(ordered);
}

int64_t JobGraph::length_ns(const Edge& edge, const Rules& rules) const {
  const Excerpt& excerpt = excerpts_[edge.place];
  const Link& link = excerpt.links[edge.link];
  if (link.is_backlog && rules.starts_idle) return kDropped;
  const int64_t measured_ns = link.length_ns;
  const bool is_past =
      link.is_backlog && is_work(link.type) && !excerpt.steps.empty() &&
      excerpt.times_ns[index_of(link.to)] <= excerpt.times_ns[index_of(excerpt.steps.front().begin)];
  const int64_t changed_ns =
      rules.scenario && !is_past ? excerpt.lengths_ns[*rules.scenario][edge.link] : measured_ns;
  if (edge.role == Edge::Role::link) return changed_ns;
  if (edge.role != Edge::Role::joined_link && !rules.joins_ranks) return kDropped;
  if (edge.role == Edge::Role::arrival)
    return rules.unawaited_rank == excerpt.rank ? kDropped : edge.offset_ns;
  const double factor =
      measured_ns > 0 ? static_cast<double>(changed_ns) / static_cast<double>(measured_ns) : 1;
  return edge.offset_ns + (edge.transfer_ns > 0
                               ? std::llround(std::min(factor * static_cast<double>(edge.transfer_ns), 1e15))
                               : edge.transfer_ns);
}

JobGraph::Run JobGraph::replay(const Rules& rules) const {
  // Only a point that hangs on nothing keeps its measured time.
  Run run{measured_ns_, std::vector<uint32_t>(measured_ns_.size(), kNoEdge)};
  for (uint32_t row = 0; row < edges_.size(); ++row) {
    const Edge& edge = edges_[row];
    const int64_t own_ns = length_ns(edge, rules);
    if (own_ns == kDropped) continue;
    const int64_t time_ns = later_by(run.times_ns[edge.from], own_ns);
    if (run.bindings[edge.to] != kNoEdge && time_ns <= run.times_ns[edge.to]) continue;
    run.times_ns[edge.to] = time_ns;
    run.bindings[edge.to] = row;
  }
  return run;
}

void JobGraph::walk_back(const Run& run, size_t place, PointId from, PointId until,
                         const std::function<void(size_t, uint32_t, double)>& visit) const {
  int64_t left_ns = time_ns(run, place, from) - time_ns(run, place, until);
  for (uint32_t at = number(place, from); left_ns > 0 && run.bindings[at] != kNoEdge;) {
    const Edge& edge = edges_[run.bindings[at]];
    const int64_t own_ns = run.times_ns[at] - run.times_ns[edge.from] - edge.offset_ns;
    const int64_t whole_ns = excerpts_[edge.place].lengths_ns[0][edge.link];
    if (own_ns > 0 && whole_ns > 0)
      visit(edge.place, edge.link,
            static_cast<double>(std::min(own_ns, left_ns)) / static_cast<double>(whole_ns));
    left_ns -= own_ns;
    at = edge.from;
  }
}

}  // namespace opscope
