#pragma once

#include "analysis/steps/step_totals.hpp"
#include "report/output.hpp"

namespace opscope {

// A row for each label.
Table step_statistics_table(const std::vector<StepStatistics>& labels);

// The typical step of each label, with a bar for each part; or what to do if there are no steps.
std::string step_overview_text(const StepTotals& steps, const Terminal& terminal);

std::string report_steps(const AllSteps& all, const Quality& quality, const Output& output);

}  // namespace opscope
