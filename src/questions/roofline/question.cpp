#include "questions/roofline/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/roofline/roofline_report.hpp"

namespace opscope {

void RooflineQuestion::declare(Parameters& parameters) {
  parameters.repeated({"peak", "peaks"}, "TYPE=RATE", peaks,
                      "What the hardware can do a second, as bfloat16=989T or memory=3.35T");
}

void RooflineQuestion::check() const { parse_peaks(peaks); }

RooflineQuestion::Facts RooflineQuestion::gather(const Trace& trace) {
  return merged(trace, [](const Tables& tables, const Tables& rank) { return roofline_facts(tables, rank); });
}

RooflineQuestion::Facts RooflineQuestion::merge(std::vector<Facts> all) { return merge_each(std::move(all)); }

Answer RooflineQuestion::conclude(Facts facts, const Subject& subject) const {
  const auto write = [known = peaks_for(facts, parse_peaks(peaks))](const Facts& all, const Quality& quality,
                                                                    const Output& output) {
    return report_roofline(all, known, quality, output);
  };
  return with_sampling(answer_of(std::move(facts), subject, write), subject);
}

}  // namespace opscope
