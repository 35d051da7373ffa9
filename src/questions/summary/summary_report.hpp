#pragma once

#include "analysis/summary.hpp"
#include "report/output.hpp"
#include "report/selection_text.hpp"

namespace opscope {

// CSV has a row for each device, and for each rank that has none.
std::string report_summary(const Summary& summary, const TraceName& name, const Quality& quality,
                           const Output& output);

// A row for each device, for people.
Table device_use_table(const Summary& summary);

// The one screen that the table format gives.
std::string summary_text(const Summary& summary, const TraceName& name, const Quality& quality,
                         const Output& output);

}  // namespace opscope
