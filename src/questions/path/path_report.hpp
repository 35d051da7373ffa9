#pragma once

#include "analysis/predict/path.hpp"
#include "report/output.hpp"

namespace opscope {

Table path_table(const PathResult& path);
// `ranks` is how many the trace has.
std::string report_path(const PathResult& path, size_t ranks, const Quality& quality, const Output& output);

}  // namespace opscope
