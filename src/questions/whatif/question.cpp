#include "questions/whatif/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/whatif/whatif_report.hpp"

namespace opscope {

void WhatifQuestion::declare(Parameters& parameters) {
  parameters.repeated("scale", "GLOB=FACTOR", scales,
                      "Scopes, tasks or functions, or class:compute, take so many times as long");
  parameters.repeated("without", "WHAT", withouts, "input, launch, sync, communication or straggler");
}

void WhatifQuestion::check() const { parse_scenario(scales, withouts); }

WhatifQuestion::Facts WhatifQuestion::gather(const Trace& trace) const {
  const Scenario scenario = parse_scenario(scales, withouts);
  Facts facts{excerpts_of(trace, {&scenario, 1}, Explain::yes)};
  const auto has_collectives = [](const Excerpt& excerpt) { return !excerpt.collectives.empty(); };
  if (std::ranges::any_of(facts.excerpts, has_collectives)) facts.ranks = judged_ranks(trace);
  return facts;
}

WhatifQuestion::Facts WhatifQuestion::merge(std::vector<Facts> all) {
  std::vector<std::vector<Excerpt>> excerpts;
  std::vector<std::vector<RankFacts>> ranks;
  for (Facts& facts : all) {
    excerpts.push_back(std::move(facts.excerpts));
    ranks.push_back(std::move(facts.ranks));
  }
  return {join_by_rank(std::move(excerpts), &Excerpt::rank),
          join_by_rank(std::move(ranks), [](const RankFacts& rank) { return rank.collectives.rank; })};
}

Answer WhatifQuestion::conclude(Facts facts, const Subject& subject) const {
  const Facts all = std::move(facts);
  const Scenario scenario = parse_scenario(scales, withouts);
  const auto write = [scenario](const Prediction& made, const Quality& quality, const Output& output) {
    return report_whatif(scenario, made, quality, output);
  };
  return with_sampling(answer_of(predict(all.excerpts, all.ranks, {&scenario, 1})[0], subject, write),
                       subject);
}

}  // namespace opscope
