#include "questions/steps/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/steps/steps_report.hpp"

namespace opscope {

StepsQuestion::Facts StepsQuestion::gather(const Trace& trace) { return merged(trace, analyse_steps); }

StepsQuestion::Facts StepsQuestion::merge(std::vector<Facts> all) {
  StepsResult steps = merge_each(std::move(all));
  std::ranges::stable_sort(steps.rows, {}, &StepSplit::rank);
  std::ranges::stable_sort(steps.unfinished, {}, &StepsResult::Unfinished::rank);
  return steps;
}

Answer StepsQuestion::conclude(Facts facts, const Subject& subject) {
  return with_sampling(answer_of(std::move(facts), subject, report_steps), subject);
}

}  // namespace opscope
