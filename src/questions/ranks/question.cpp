#include "questions/ranks/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/ranks/ranks_report.hpp"

namespace opscope {

RanksQuestion::Facts RanksQuestion::gather(const Trace& trace) { return judged_ranks(trace); }

RanksQuestion::Facts RanksQuestion::merge(std::vector<Facts> all) {
  return join_by_rank(std::move(all), [](const RankFacts& rank) { return rank.collectives.rank; });
}

Answer RanksQuestion::conclude(Facts facts, const Subject& subject) {
  const Facts ranks = std::move(facts);
  return with_sampling(answer_of(analyse_ranks(ranks), subject, report_ranks), subject);
}

}  // namespace opscope
