#include "questions/ops/ops_report.hpp"

#include <fmt/format.h>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {

Table ops_table(const OpsResult& ops, GroupBy by, std::string_view sort_key) {
  int64_t all_self_ns = 0;
  uint64_t unfinished = 0;
  bool has_flops = false;
  for (const auto& [key, totals] : ops.rows) {
    accumulate(all_self_ns, totals.self_ns);
    unfinished += totals.unfinished;
    has_flops = has_flops || totals.flops > 0;
  }
  const char* const shape = title_if(by == GroupBy::shape, "shape");
  Columns<decltype(ops.rows)::value_type> columns{
      {"name", "name", Style::name, [](auto& row) { return std::get<0>(row.first); }},
      {"kind", "kind", Style::word, [&](auto& row) { return ops.kinds[std::get<1>(row.first)]; }},
      {shape, shape, Style::name, [](auto& row) { return std::get<2>(row.first); }},
      {"count", "count", Style::count, [](auto& row) { return row.second.durations.count(); }},
      {"unfinished", title_if(unfinished > 0, "unfinished"), Style::count,
       [](auto& row) { return row.second.unfinished; }},
      {"total_ns", "total", Style::duration, [](auto& row) { return row.second.total_ns; }},
      {"self_ns", "self", Style::duration, [](auto& row) { return row.second.self_ns; }},
      {"", "self %", Style::share, [&](auto& row) { return share_of(row.second.self_ns, all_self_ns); }},
      {"device_ns", title_if(ops.device_ns > 0, "device"), Style::duration,
       [](auto& row) { return row.second.device_ns; }},
      {"self_device_ns", title_if(ops.device_ns > 0, "self device"), Style::duration, Width::if_room,
       [](auto& row) { return row.second.self_device_ns; }}};
  columns.add(percentile_columns(), [](auto& row) { return percentiles_of(row.second.durations); });
  columns.add(flops_columns(has_flops), [](auto& row) {
    return std::optional(FlopCount{row.second.flops, row.second.total_ns, row.second.device_ns});
  });
  Table table = columns.table(ops.rows);
  sort_descending(table, sort_key);
  return table;
}

std::string report_ops(const OpsResult& ops, GroupBy by, std::string_view sort_key, const Quality& quality,
                       const Output& output) {
  const Table table = ops_table(ops, by, sort_key);
  if (output.format == Format::csv) return to_csv(table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("device_ns", ops.device_ns);
    json.put("unlaunched_device_ns", ops.unlaunched_device_ns);
    json.put("replayed_device_ns", ops.replayed_device_ns);
    json.put("rows", table);
    return std::move(json).finish();
  }
  std::string text = table.rows.empty() ? "No host scopes here.\n" : top_rows_text(table, output);
  if (ops.device_ns > 0) {
    text += fmt::format("\nOf {} of device tasks, {} ({}) has no known launch.\n",
                        format_duration(ops.device_ns), format_duration(ops.unlaunched_device_ns),
                        format_share(share_of(ops.unlaunched_device_ns, ops.device_ns)));
  }
  if (ops.replayed_device_ns > 0) {
    text += fmt::format(
        "{} was replayed from graphs, and is shown under the scopes that were open at their capture.\n",
        format_duration(ops.replayed_device_ns));
  }
  return text;
}

}  // namespace opscope
