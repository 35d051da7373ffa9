#include "questions/steps/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/steps/steps_report.hpp"

namespace opscope {

StepsQuestion::Facts StepsQuestion::gather(const Trace& trace) { return split_all_steps(trace); }

StepsQuestion::Facts StepsQuestion::merge(std::vector<Facts> all) {
  AllSteps steps;
  for (AllSteps& part : all) {
    const AllSteps some = std::move(part);
    steps.totals.merge(some.totals);
    steps.rows.append(some.rows);
  }
  steps.rows.sort([](const StepSplit& step) { return step.rank; });
  return steps;
}

Answer StepsQuestion::conclude(Facts facts, const Subject& subject) {
  return with_sampling(answer_of(std::move(facts), subject, report_steps), subject);
}

}  // namespace opscope
