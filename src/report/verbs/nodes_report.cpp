#include "report/verbs/nodes_report.hpp"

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
  Table table{
      {{"name", "node", Style::name},
       {"kind"},
       {"type", "type"},
       {"graph", titled("graph", other_graph), Style::name},
       {"node"},
       {"shape", "inputs", Style::name},
       {"outputs", "outputs", Style::name, "", true},
       {"layouts"},
       {"output_layouts"},
       {"block_count"},
       {"count", "runs", Style::count},
       {"tasks"},
       {"total_ns", titled("host", [](auto&, auto& totals) { return totals.total_ns > 0; }), Style::duration},
       {"self_ns"},
       {"device_ns", titled("device", on_device), Style::duration},
       {"", titled("device %", on_device), Style::share}},
      {}};
  add_percentile_fields(table, true);
  for (const auto& [key, totals] : nodes.rows) {
    const auto& [graph, index, name, shape] = key;
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {name,
           "op",
           totals.type,
           graph,
           int64_t{index},
           shape,
           totals.outputs,
           totals.layouts,
           totals.output_layouts,
           int64_t{totals.block_count},
           totals.runs.count(),
           totals.tasks,
           totals.total_ns,
           totals.self_ns,
           totals.device_ns,
           share_of(totals.device_ns, nodes.device_ns)};
    add_percentile_cells(row, totals.runs.percentiles());
  }
  return table;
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
