#pragma once

#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope::rocprof {

inline constexpr std::string_view kJsonMark = "\"rocprofiler-sdk-tool\"";

// A source for each process. Of a text that is cut, the records before the cut.
std::vector<Tables> read_json_results(const std::string& path, std::string_view text);

}  // namespace opscope::rocprof
