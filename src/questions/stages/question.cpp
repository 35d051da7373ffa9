#include "questions/stages/question.hpp"

#include "questions/stages/stages_report.hpp"

namespace opscope {

void StagesQuestion::declare(Parameters& parameters) {
  parameters.choice("table", {"all", "points", "costs", "launches"}, table, "Which to show");
  parameters.flag("each", each, "A row for each measurement, not for each name");
  parameters.flag("ignore_resets", ignore_resets, "Also what came before the program's last reset");
}

StagesQuestion::Facts StagesQuestion::gather(const Trace& trace) const {
  const Resets resets = ignore_resets ? Resets::ignored : Resets::heeded;
  return analyse_stages(trace, resets);
}

StagesQuestion::Facts StagesQuestion::merge(std::vector<Facts> all) {
  StagesResult stages = merge_each(std::move(all));
  for (auto* entries : {&stages.points, &stages.costs, &stages.launches})
    entries->sort([](const StagesResult::Entry& entry) { return entry.rank; });
  return stages;
}

Answer StagesQuestion::conclude(Facts facts, const Subject& subject) const {
  return answer_of(std::move(facts), subject,
                   [*this](const StagesResult& stages, const Quality& quality, const Output& output) {
                     return report_stages(stages, table, each ? StageDetail::each : StageDetail::grouped,
                                          quality, output);
                   });
}

}  // namespace opscope
