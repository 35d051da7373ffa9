#include "questions/lines/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/lines/lines_report.hpp"

namespace opscope {

void LinesQuestion::declare(Parameters& parameters) {
  parameters.choice("by", {"line", "function"}, by, "What makes a row");
  parameters.choice("sort", {"self", "total", "waiting", "device"}, sort, "What comes first");
  parameters.flag("own", own, "Only your own code, with the time of the libraries that it calls");
  parameters.choice("threads", {"working", "steps", "all"}, threads,
                    "All but idle threads of libraries; those that run the steps; or all");
}

LinesQuestion::Facts LinesQuestion::gather(const Trace& trace) const {
  const WhichThreads which = threads == "all"     ? WhichThreads::all
                             : threads == "steps" ? WhichThreads::steps
                                                  : WhichThreads::working;
  return merged(trace,
                [&](const Tables& tables, const Tables& rank) { return analyse_lines(tables, rank, which); });
}

LinesQuestion::Facts LinesQuestion::merge(std::vector<Facts> all) { return merge_each(std::move(all)); }

Answer LinesQuestion::conclude(Facts facts, const Subject& subject) const {
  const int64_t unplaced_ns = facts.has_stacks() ? settle_device_time(facts) : 0;
  if (!facts.has_stacks()) facts.by_node.clear();
  const LinesView view{by == "function", own, sort + "_ns"};
  return answer_of(std::move(facts), subject,
                   [=](const LinesResult& lines, const Quality& quality, const Output& output) {
                     return report_lines(lines, unplaced_ns, view, quality, output);
                   });
}

}  // namespace opscope
