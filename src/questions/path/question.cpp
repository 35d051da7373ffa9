#include "questions/path/question.hpp"

#include "questions/path/path_report.hpp"

namespace opscope {

void PathQuestion::declare(Parameters& parameters) {
  parameters.choice("by", {"name", "operator", "function", "kind"}, by, "What makes a row");
}

PathQuestion::Facts PathQuestion::gather(const Trace& trace) const {
  const PathBy grouping = by == "operator"   ? PathBy::op
                          : by == "function" ? PathBy::function
                          : by == "kind"     ? PathBy::kind
                                             : PathBy::name;
  return {path_of_first_rank(trace, grouping), trace.ranks.size()};
}

PathQuestion::Facts PathQuestion::merge(std::vector<Facts> all) {
  Facts first;
  for (Facts& other : all) {
    if (first.ranks == 0 || other.path.rank < first.path.rank) first.path = std::move(other.path);
    first.ranks += other.ranks;
  }
  return first;
}

Answer PathQuestion::conclude(Facts facts, const Subject& subject) {
  const auto write = [](const Facts& all, const Quality& quality, const Output& output) {
    return report_path(all.path, all.ranks, quality, output);
  };
  return with_sampling(answer_of(std::move(facts), subject, write), subject);
}

}  // namespace opscope
