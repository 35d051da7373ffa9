#include "questions/summary/question.hpp"

#include "questions/summary/summary_report.hpp"

namespace opscope {

SummaryQuestion::Facts SummaryQuestion::gather(const Trace& trace) { return summary_facts(trace); }

SummaryQuestion::Facts SummaryQuestion::merge(std::vector<Facts> all) {
  return SummaryFacts::of_all(std::move(all));
}

Answer SummaryQuestion::conclude(Facts facts, const Subject& subject) {
  return answer_of(
      opscope::conclude(std::move(facts), subject.quality, subject.look), subject,
      [name = subject.name](const Summary& summary, const Quality& quality, const Output& output) {
        return report_summary(summary, name, quality, output);
      });
}

}  // namespace opscope
