#include "export/long_scopes.hpp"

#include "analysis/pieces.hpp"
#include "analysis/self_time.hpp"
#include "export/event_ids.hpp"
#include "model/scans.hpp"

namespace opscope {

LongScopes::LongScopes(const Trace& trace) {
  using Times = std::vector<std::pair<int64_t, int64_t>>;
  std::vector<Piece> pieces = pieces_of(trace);
  std::erase_if(pieces, [](const Piece& piece) { return piece.window.start_ns == INT64_MIN; });
  const auto of_earlier_scopes = [](const Tables& tables) {
    const EventIds ids(tables, {});
    const SelfTimes self_ns = self_times(tables);
    Times times;
    for (const ScopeId id : scopes_starting_outside(tables, tables.window)) {
      if (tables.scopes.start_ns[id] < tables.window.start_ns && self_ns[id] > 0)
        times.emplace_back(ids(id), self_ns[id]);
    }
    return times;
  };
  fold_pieces(pieces, of_earlier_scopes, [&](const Piece& /*piece*/, const Times& times) {
    for (const auto& [id, time_ns] : times) self_ns_[id] += time_ns;
  });
}

}  // namespace opscope
