#pragma once

#include "analysis/ranks/ranks.hpp"
#include "report/output.hpp"

namespace opscope {

// Each is empty, or goes on from a sentence about the straggler: within it, and after it.
std::string spell_text(const RanksResult::Straggler& late);
std::string alike_text(const RanksResult::Straggler& late);

std::string report_ranks(const RanksResult& ranks, const Quality& quality, const Output& output);

}  // namespace opscope
