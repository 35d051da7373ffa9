#pragma once

#include "questions/ops/nodes.hpp"
#include "report/output.hpp"

namespace opscope {

// `sort_key` is the key of an integer field, or empty for device time where there is any, and else host time.
std::string report_nodes(const NodesResult& nodes, std::string_view sort_key, const Quality& quality,
                         const Output& output);

}  // namespace opscope
