#pragma once

#include "analysis/status.hpp"
#include "report/output.hpp"

namespace opscope {

std::string report_status(const StatusResult& status, const Quality& quality, const Output& output);

}  // namespace opscope
