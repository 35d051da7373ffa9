#pragma once

#include "analysis/summary.hpp"
#include "report/output.hpp"

namespace opscope {

// `title` names the trace for people. CSV has a row for each device, and for each rank that has none.
std::string report_summary(const Summary& summary, std::string_view title, const Quality& quality,
                           const Output& output);

// The one screen that the table format gives.
std::string summary_text(const Summary& summary, std::string_view title, const Quality& quality,
                         const Output& output);

}  // namespace opscope
