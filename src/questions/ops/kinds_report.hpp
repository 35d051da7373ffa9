#pragma once

#include "analysis/scopes/ops.hpp"
#include "report/output.hpp"

namespace opscope {

// Each name under its kind, with its shares of that kind's self time and of all. `ops` is by name.
std::string report_kinds(const OpsResult& ops, std::string_view sort_key, const Quality& quality,
                         const Output& output);

}  // namespace opscope
