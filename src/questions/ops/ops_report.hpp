#pragma once

#include "analysis/scopes/ops.hpp"
#include "report/output.hpp"

namespace opscope {

// `sort_key` is the key of an integer field.
Table ops_table(const OpsResult& ops, GroupBy by, std::string_view sort_key);
std::string report_ops(const OpsResult& ops, GroupBy by, std::string_view sort_key, const Quality& quality,
                       const Output& output);

}  // namespace opscope
