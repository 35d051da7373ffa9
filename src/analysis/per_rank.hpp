#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "model/tables.hpp"

namespace opscope {

// Asks one question of each rank, in parallel.
template <typename Analyse>
auto per_rank(const Trace& trace, Analyse analyse) {
  std::vector<decltype(analyse(trace.ranks.front()))> results(trace.ranks.size());
  parallel_for(results.size(), [&](size_t rank) { results[rank] = analyse(trace.ranks[rank]); });
  return results;
}

template <typename Result>
Result merged(std::vector<Result> results) {
  Result all;
  for (Result& result : results) all.merge(std::move(result));
  return all;
}

}  // namespace opscope
