#pragma once

#include "analysis/grouping.hpp"
#include "analysis/stages.hpp"
#include "report/output.hpp"
#include "report/stages_report.hpp"

// Each verb's question, asked of all ranks and written out. The command, libopscope_tables and the Python
// package share them.
namespace opscope {

// `by` is "name", "shape", "module", "kind" or "node". `sort_key` is the key of an integer field, or empty
// for the default.
std::string answer_ops(const Trace& trace, std::string_view by, std::string_view sort_key,
                       const Output& output);
inline GroupBy grouping_named(std::string_view by) {
  return by == "shape" ? GroupBy::shape : by == "geometry" ? GroupBy::geometry : GroupBy::name;
}
std::string answer_tasks(const Trace& trace, GroupBy by, bool with_counters, const Output& output);
std::string answer_steps(const Trace& trace, const Output& output);
std::string answer_memory(const Trace& trace, const Output& output);
std::string answer_ranks(const Trace& trace, const Output& output);
std::string answer_status(const Trace& trace, const Output& output);
std::string answer_stages(const Trace& trace, std::string_view which, StageDetail detail, Resets resets,
                          const Output& output);

}  // namespace opscope
