#pragma once

#include "analysis/stacks/lines.hpp"
#include "report/output.hpp"

namespace opscope {

struct LinesView {
  bool by_function = false;
  bool only_own = false;
  std::string sort_key = "self_ns";
};

// The device's time must have been settled. `unplaced_ns` is what that left over.
Table lines_table(const LinesResult& lines, const LinesView& view);
std::string report_lines(const LinesResult& lines, int64_t unplaced_ns, const LinesView& view,
                         const Quality& quality, const Output& output);

}  // namespace opscope
