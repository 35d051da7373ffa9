#pragma once

#include "analysis/steps/steps.hpp"
#include "report/output.hpp"

namespace opscope {

// A row for each label.
Table step_statistics_table(const std::vector<StepStatistics>& labels);

// The typical step of each label, with a bar for each part; or what to do if there are no steps.
std::string step_overview_text(const StepsResult& steps, const Terminal& terminal);

std::string report_steps(const StepsResult& steps, const Quality& quality, const Output& output);

}  // namespace opscope
