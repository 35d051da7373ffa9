#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/parallel.hpp"
#include "model/tables.hpp"

// Asks a question of a trace, a piece at a time and on all cores. A rank that is in memory is one piece.
namespace opscope {

struct Piece {
  const Tables* rank;  // perhaps an outline
  size_t place;        // of the rank, in the trace
  Window window;
  bool ends_its_rank = true;  // among the pieces of a whole trace

  // Gives use(tables), or with *rank or this piece as well, if it takes that.
  template <typename Use>
  auto call(Use&& use, const Tables& tables) const {
    if constexpr (std::is_invocable_v<Use, const Tables&>) {
      return use(tables);
    } else if constexpr (std::is_invocable_v<Use, const Tables&, const Tables&>) {
      return use(tables, *rank);
    } else {
      return use(tables, *this);
    }
  }
  template <typename Use>
  auto with_tables(Use&& use) const {
    return rank->is_outline() ? call(use, rank->load(*rank, window)) : call(use, *rank);
  }
};

// In the order of ranks, and then of time.
std::vector<Piece> pieces_of(const Trace& trace);
// The same, with those that a selection leaves out, for a question that needs what came before.
std::vector<Piece> all_pieces_of(const Trace& trace);
// Those that touch a range. They are cut down to it, and a rank that is in memory is not.
std::vector<Piece> pieces_of(const Trace& trace, size_t place, Interval range);
// One for each rank, for a question whose answers do not add up.
std::vector<Piece> whole_ranks_of(const Trace& trace);

// Calls visit(index, tables) for each, on all cores. Neighbours that are of one short rank share a reading.
void read_pieces(std::span<const Piece> pieces, const std::function<void(size_t, const Tables&)>& visit);

// Calls consume(piece, result) in the order of the pieces, one call at a time.
template <typename Analyse, typename Consume>
void fold_pieces(std::span<const Piece> pieces, Analyse analyse, Consume consume) {
  using Result = decltype(pieces.front().with_tables(analyse));
  std::vector<std::optional<Result>> waiting(pieces.size());
  std::mutex mutex;
  size_t next = 0;
  read_pieces(pieces, [&](size_t at, const Tables& tables) {
    Result result = pieces[at].call(analyse, tables);
    const std::lock_guard lock(mutex);
    for (waiting[at] = std::move(result); next < pieces.size() && waiting[next]; waiting[next++].reset())
      consume(pieces[next], std::move(*waiting[next]));
  });
}

template <typename Analyse>
auto merged(std::span<const Piece> pieces, Analyse analyse) {
  decltype(pieces.front().with_tables(analyse)) all;
  fold_pieces(pieces, analyse, [&](const Piece& /*piece*/, auto result) { all.merge(std::move(result)); });
  return all;
}

template <typename Analyse>
auto merged(const Trace& trace, Analyse analyse) {
  return merged(pieces_of(trace), analyse);
}

template <typename Analyse>
auto per_rank(const Trace& trace, std::span<const Piece> pieces, Analyse analyse) {
  std::vector<decltype(pieces.front().with_tables(analyse))> results(trace.ranks.size());
  fold_pieces(pieces, analyse,
              [&](const Piece& piece, auto result) { results[piece.place].merge(std::move(result)); });
  return results;
}

// From the first event of any rank to the last.
Interval extent_of(const Trace& trace);

}  // namespace opscope
