#pragma once

#include "analysis/ranks/ranks.hpp"
#include "report/output.hpp"

namespace opscope {

std::string report_ranks(const RanksResult& ranks, const Quality& quality, const Output& output);

}  // namespace opscope
