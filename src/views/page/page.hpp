#pragma once

#include "analysis/summary.hpp"
#include "report/selection_text.hpp"
#include "views/diff_report.hpp"

// One page of HTML that needs nothing else. The files in page/ draw it from JSON that it holds.
namespace opscope {

struct TracePage {
  std::string html;
  Summary summary;  // that it shows
};

TracePage trace_page(const Trace& trace, const TraceName& name);
std::string diff_page(const Diff& diff);

}  // namespace opscope
