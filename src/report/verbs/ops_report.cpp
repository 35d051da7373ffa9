#include "report/verbs/ops_report.hpp"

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
  Table table{{{"name", "name", Style::name},
               {"kind", "kind"},
               {by == GroupBy::shape ? "shape" : "", by == GroupBy::shape ? "shape" : "", Style::name},
               {"count", "count", Style::count},
               {"unfinished", unfinished > 0 ? "unfinished" : "", Style::count},
               {"total_ns", "total", Style::duration},
               {"self_ns", "self", Style::duration},
               {"", "self %", Style::share},
               {"device_ns", ops.device_ns > 0 ? "device" : "", Style::duration},
               {"self_device_ns", ops.device_ns > 0 ? "self device" : "", Style::duration, "", true}},
              {}};
  add_percentile_fields(table, true);
  add_flops_fields(table, has_flops);
  for (const auto& [key, totals] : ops.rows) {
    const auto& [name, kind, shape] = key;
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {name,
           ops.kinds[kind],
           shape,
           totals.durations.count(),
           totals.unfinished,
           totals.total_ns,
           totals.self_ns,
           share_of(totals.self_ns, all_self_ns),
           totals.device_ns,
           totals.self_device_ns};
    add_percentile_cells(row, totals.durations.percentiles(), totals.durations.count() > 0);
    add_flops_cells(row, totals.flops, totals.total_ns, totals.device_ns);
  }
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
