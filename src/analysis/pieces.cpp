#include "analysis/pieces.hpp"

namespace opscope {

namespace {

std::vector<Piece> list_pieces(const Trace& trace, bool with_excluded) {
  std::vector<Piece> pieces;
  for (size_t place = 0; place < trace.ranks.size(); ++place) {
    const Tables& rank = trace.ranks[place];
    if (!rank.is_outline()) pieces.push_back({&rank, place});
    for (const Stretch& stretch : rank.stretches) {
      if (with_excluded || !stretch.excluded) pieces.push_back({&rank, place, stretch.window, false});
    }
    pieces.back().ends_its_rank = true;
  }
  return pieces;
}

}  // namespace

std::vector<Piece> pieces_of(const Trace& trace) { return list_pieces(trace, false); }

std::vector<Piece> all_pieces_of(const Trace& trace) { return list_pieces(trace, true); }

std::vector<Piece> pieces_of(const Trace& trace, size_t place, Interval range) {
  const Tables& rank = trace.ranks[place];
  if (!rank.is_outline()) return {{&rank, place}};
  std::vector<Piece> pieces;
  for (const Stretch& stretch : rank.stretches) {
    if (stretch.excluded || !stretch.window.touches(range)) continue;
    const Interval part = stretch.window.clip({range.start_ns, range.end_ns + 1});
    pieces.push_back({&rank, place, {part.start_ns, part.end_ns}});
  }
  return pieces;
}

std::vector<Piece> whole_ranks_of(const Trace& trace) {
  std::vector<Piece> pieces;
  pieces.reserve(trace.ranks.size());
  for (const Tables& rank : trace.ranks) pieces.push_back({&rank, pieces.size()});
  return pieces;
}

void read_pieces(std::span<const Piece> pieces, const std::function<void(size_t, const Tables&)>& visit) {
  std::vector<size_t> firsts;
  for (size_t at = 0; at < pieces.size(); ++at) {
    if (at == 0 || pieces[at].rank != pieces[at - 1].rank || pieces[at].rank->stretches.size() != 1)
      firsts.push_back(at);
  }
  firsts.push_back(pieces.size());
  parallel_for(firsts.size() - 1, [&](size_t turn) {
    const size_t first = firsts[turn], end = firsts[turn + 1];
    const Tables& rank = *pieces[first].rank;
    if (!rank.is_outline()) return visit(first, rank);
    Tables tables = rank.load(rank, end == first + 1 ? pieces[first].window : Window());
    for (size_t at = first; at < end; ++at) {
      tables.window = pieces[at].window;
      visit(at, tables);
    }
  });
}

Interval extent_of(const Trace& trace) {
  Interval extent{kTimeLimitNs, -kTimeLimitNs};
  for (const Tables& tables : trace.ranks) {
    if (tables.quality.events > 0)
      extent = {std::min(extent.start_ns, tables.start_ns), std::max(extent.end_ns, tables.end_ns)};
  }
  return extent.start_ns <= extent.end_ns ? extent : Interval{};
}

}  // namespace opscope
