#pragma once

#include "analysis/predict/whatif.hpp"
#include "report/output.hpp"

namespace opscope {

// A row for each scenario.
Table predictions_table(std::span<const Scenario> scenarios, std::span<const Prediction> predictions);

// Why there is no prediction, or nothing.
std::string refusal_text(const Prediction& made);

std::string report_whatif(const Scenario& scenario, const Prediction& made, const Quality& quality,
                          const Output& output);

}  // namespace opscope
