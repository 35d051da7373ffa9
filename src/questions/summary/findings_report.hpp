#pragma once

#include "analysis/summary.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

namespace opscope {

void put_findings(JsonAnswer& json, const Summary& summary, std::string_view trace);
std::string findings_text(const Summary& summary, std::string_view trace, const Terminal& terminal);

}  // namespace opscope
