#include "questions/ops/nodes_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

Table nodes_table(const NodesResult& nodes) {
  const auto titled = [&](const char* title, auto shows) {
    return std::ranges::any_of(nodes.rows, [&](const auto& row) { return shows(row.first, row.second); })
               ? title
               : "";
  };
  const auto other_graph = [&](auto& key, auto&) {
    return std::get<0>(key) != std::get<0>(nodes.rows.begin()->first);
  };
  const auto on_device = [](auto&, auto& totals) { return totals.tasks > 0; };
  const auto on_host = [](auto&, auto& totals) { return totals.total_ns > 0; };
  Columns<decltype(nodes.rows)::value_type> columns{
      {"name", "node", Style::name, [](auto& row) { return std::get<2>(row.first); }},
      {"kind", [](auto& /*row*/) { return "op"; }},
      {"type", "type", Style::word, [](auto& row) { return row.second.type; }},
      {"graph", titled("graph", other_graph), Style::name, [](auto& row) { return std::get<0>(row.first); }},
      {"node", [](auto& row) { return std::get<1>(row.first); }},
      {"shape", "inputs", Style::name, [](auto& row) { return std::get<3>(row.first); }},
      {"outputs", "outputs", Style::name, Width::if_room, [](auto& row) { return row.second.outputs; }},
      {"layouts", [](auto& row) { return row.second.layouts; }},
      {"output_layouts", [](auto& row) { return row.second.output_layouts; }},
      {"block_count", [](auto& row) { return row.second.block_count; }},
      {"count", "runs", Style::count, [](auto& row) { return row.second.runs.count(); }},
      {"tasks", [](auto& row) { return row.second.tasks; }},
      {"total_ns", titled("host", on_host), Style::duration, [](auto& row) { return row.second.total_ns; }},
      {"self_ns", [](auto& row) { return row.second.self_ns; }},
      {"device_ns", titled("device", on_device), Style::duration,
       [](auto& row) { return row.second.device_ns; }},
      {"", titled("device %", on_device), Style::share,
       [&](auto& row) { return share_of(row.second.device_ns, nodes.device_ns); }}};
  columns.add(percentile_columns(), [](auto& row) { return std::optional(row.second.runs.percentiles()); });
  return columns.table(nodes.rows);
}

}  // namespace

std::string report_nodes(const NodesResult& nodes, std::string_view sort_key, const Quality& quality,
                         const Output& output) {
  Table table = nodes_table(nodes);
  sort_descending(table, "self_ns");
  sort_descending(table, sort_key.empty() || sort_key == "self_device_ns" ? "device_ns" : sort_key);
  if (output.format == Format::csv) return to_csv(table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("device_ns", nodes.device_ns);
    json.put("nodeless_device_ns", nodes.nodeless_device_ns);
    json.put("rows", table);
    return std::move(json).finish();
  }
  if (table.rows.empty())
    return "No nodes here. A runtime describes its graphs with opscope_describe_graph.\n";
  std::string text = top_rows_text(table, output);
  if (nodes.device_ns == 0) return text;
  return text + fmt::format("\nOf {} of device tasks, {} belongs to no node.\n",
                            format_duration(nodes.device_ns),
                            format_share(share_of(nodes.nodeless_device_ns, nodes.device_ns)));
}

}  // namespace opscope
