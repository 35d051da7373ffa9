#include "questions/path/path_report.hpp"

#include <fmt/format.h>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

PathResult::Row total_of(const PathResult& path) {
  PathResult::Row all;
  for (const auto& [key, row] : path.rows) {
    accumulate(all.path_ns, row.path_ns);
    accumulate(all.inferred_ns, row.inferred_ns);
  }
  return all;
}

}  // namespace

Table path_table(const PathResult& path) {
  const PathResult::Row all = total_of(path);
  const int64_t steps = std::max<int64_t>(static_cast<int64_t>(path.steps), 1);
  const Columns<decltype(path.rows)::value_type> columns{
      {"name", "name", Style::name, [](auto& row) { return row.first.first; }},
      {"kind", "kind", Style::word, [](auto& row) { return row.first.second; }},
      {"path_ns", "on the path", Style::duration, [](auto& row) { return row.second.path_ns; }},
      {"share", "share", Style::share, [&](auto& row) { return share_of(row.second.path_ns, all.path_ns); }},
      {"", title_if(steps > 1, "a step"), Style::duration,
       [&](auto& row) { return row.second.path_ns / steps; }},
      {"inferred_ns", title_if(all.inferred_ns > 0, "inferred"), Style::duration, Width::if_room,
       [](auto& row) { return row.second.inferred_ns; }}};
  Table table = columns.table(path.rows);
  sort_descending(table, "path_ns");
  return table;
}

std::string report_path(const PathResult& path, size_t ranks, const Quality& quality, const Output& output) {
  const Table table = path_table(path);
  const PathResult::Row all = total_of(path);
  if (output.format == Format::csv) return to_csv(table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("rank", path.rank);
    json.put("steps", path.steps);
    json.put("path_ns", all.path_ns);
    json.put("rows", table);
    return std::move(json).finish();
  }
  if (table.rows.empty()) return "The trace has no scopes, tasks or steps to find a path through.\n";
  std::string remark =
      fmt::format("The rows sum to the {} of {}{}.", format_duration(all.path_ns),
                  path.steps > 0                ? format_counted(path.steps, "step")
                  : quality.detail.is_partial() ? "the trace before it turned light, as it has no steps"
                                                : "the trace, which has no steps",
                  ranks > 1 ? fmt::format(", on rank {}; --rank chooses another", path.rank) : "");
  if (all.inferred_ns > 0)
    remark += " Inferred time is on the path by a wait that the trace shows but does not state.";
  return top_rows_text(table, output) + '\n' +
         output.terminal.paint(Ink::dim, wrap(remark, output.terminal.width)) + '\n';
}

}  // namespace opscope
