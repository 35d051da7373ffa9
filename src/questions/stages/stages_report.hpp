#pragma once

#include "questions/stages/stages.hpp"
#include "report/output.hpp"

namespace opscope {

enum class StageDetail : bool { grouped, each };

// `which` is "points", "costs", "launches" or "all". In CSV, the three share one header.
std::string report_stages(const StagesResult& stages, std::string_view which, StageDetail detail,
                          const Quality& quality, const Output& output);

}  // namespace opscope
