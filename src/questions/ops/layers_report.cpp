#include "questions/ops/layers_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

int64_t both(const std::array<int64_t, 2>& sides_ns) {
  int64_t sum_ns = sides_ns[0];
  accumulate(sum_ns, sides_ns[1]);
  return sum_ns;
}

int64_t value_of(const LayerNode& node, std::string_view key) {
  return key == "count"            ? static_cast<int64_t>(node.all.calls)
         : key == "self_ns"        ? node.self_ns
         : key == "self_device_ns" ? node.self_device_ns
                                   : both(key == "device_ns" ? node.all.device_ns : node.all.host_ns);
}

std::vector<const LayerNode*> in_tree_order(const std::vector<LayerNode>& nodes, std::string_view sort_key) {
  std::vector<const LayerNode*> order;
  for (std::vector<size_t> waiting{0}; !waiting.empty();) {
    const LayerNode& node = nodes[waiting.back()];
    waiting.pop_back();
    if (&node != nodes.data()) order.push_back(&node);
    std::vector<size_t> children = node.children;
    if (!sort_key.empty())
      std::ranges::stable_sort(children, std::greater(),
                               [&](size_t child) { return value_of(nodes[child], sort_key); });
    waiting.insert(waiting.end(), children.rbegin(), children.rend());
  }
  return order;
}

// Opens the largest layer that is shown, again and again, so that a layer's children show together or not at
// all. Only the first that does not fit may be opened in part.
void keep_largest(const std::vector<LayerNode>& nodes, std::vector<const LayerNode*>& order, size_t count,
                  std::string_view key) {
  if (count == 0 || order.size() <= count) return;
  const auto size_of = [&](size_t node) { return value_of(nodes[node], key); };
  std::vector<uint8_t> is_shown(nodes.size());
  for (std::vector<size_t> closed{0}; !closed.empty() && count > 0;) {
    const auto largest = std::ranges::max_element(closed, {}, size_of);
    std::vector<size_t> children = nodes[*largest].children;
    closed.erase(largest);
    if (children.size() > count && count < 8 && is_shown[0]) continue;
    std::ranges::stable_sort(children, std::greater(), size_of);
    children.resize(std::min(children.size(), count));
    count -= children.size();
    for (const size_t child : children) is_shown[child] = is_shown[0] = 1;
    closed.insert(closed.end(), children.begin(), children.end());
  }
  std::erase_if(order,
                [&](const LayerNode* node) { return !is_shown[static_cast<size_t>(node - nodes.data())]; });
}

Table layers_table(const std::vector<const LayerNode*>& order, const LayerTotals& whole) {
  const bool has_device = both(whole.device_ns) > 0;
  const bool has_backward = whole.host_ns[1] > 0 || whole.device_ns[1] > 0;
  const auto indented = [](const LayerNode* node) {
    return std::string(2 * node->depth, ' ') +
           node->path.substr(node->depth > 0 ? node->path.rfind('.') + 1 : 0);
  };
  const auto share = [&](const LayerNode* node) {
    return has_device ? share_of(both(node->all.device_ns), both(whole.device_ns))
                      : share_of(both(node->all.host_ns), both(whole.host_ns));
  };
  Columns<const LayerNode*> columns{
      {"", "layer", Style::name, indented},
      {"name", &LayerNode::path},
      {"kind", [](auto& /*row*/) { return "module"; }},
      {"type", "type", Style::name, Width::if_room, [](auto& row) { return row->all.type; }},
      {"depth", &LayerNode::depth},
      {"count", "calls", Style::count, [](auto& row) { return row->all.calls; }},
      {"forward_ns", "forward", Style::duration, [](auto& row) { return row->all.host_ns[0]; }},
      {"backward_ns", title_if(has_backward, "backward"), Style::duration,
       [](auto& row) { return row->all.host_ns[1]; }},
      {"total_ns", [](auto& row) { return both(row->all.host_ns); }},
      {"self_ns", "self", Style::duration, Width::if_room, &LayerNode::self_ns},
      {"forward_device_ns", title_if(has_device, "device fwd"), Style::duration,
       [](auto& row) { return row->all.device_ns[0]; }},
      {"backward_device_ns", title_if(has_device && has_backward, "device bwd"), Style::duration,
       [](auto& row) { return row->all.device_ns[1]; }},
      {"device_ns", [](auto& row) { return both(row->all.device_ns); }},
      {"self_device_ns", &LayerNode::self_device_ns},
      {"", "share", Style::share, share}};
  columns.add(flops_columns(whole.flops > 0), [](auto& row) {
    return std::optional(FlopCount{row->all.flops, both(row->all.host_ns), both(row->all.device_ns)});
  });
  return columns.table(order);
}

}  // namespace

Table largest_layers_table(const LayersResult& layers, size_t most_rows) {
  const std::vector<LayerNode> nodes = layer_tree(layers);
  std::vector<const LayerNode*> order = in_tree_order(nodes, "");
  LayerTotals whole = nodes[0].all;
  whole.merge(layers.no_layer);
  keep_largest(nodes, order, most_rows, both(whole.device_ns) > 0 ? "device_ns" : "total_ns");
  Table table = layers_table(order, whole);
  for (std::vector<Cell>& row : table.rows) row[0] = row[field_index(table, "name")];
  return table;
}

std::string report_layers(const LayersResult& layers, std::string_view sort_key, const Quality& quality,
                          const Output& output) {
  const std::vector<LayerNode> nodes = layer_tree(layers);
  std::vector<const LayerNode*> order = in_tree_order(nodes, sort_key);
  LayerTotals whole = nodes[0].all;
  whole.merge(layers.no_layer);
  if (output.format == Format::csv) return to_csv(layers_table(order, whole));
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("operator_ns", layers.operator_ns);
    json.put("layer_operator_ns", layers.layer_operator_ns);
    json.begin_object("no_layer");
    json.put("forward_ns", layers.no_layer.host_ns[0]);
    json.put("backward_ns", layers.no_layer.host_ns[1]);
    json.put("device_ns", both(layers.no_layer.device_ns));
    json.end();
    json.put("rows", layers_table(order, whole));
    return std::move(json).finish();
  }
  if (order.empty())
    return "No layers here. opscope records each call of an nn.Module; torch.profiler does with "
           "with_stack=True.\n";
  const size_t count = order.size();
  keep_largest(nodes, order, output.top, both(whole.device_ns) > 0 ? "device_ns" : "total_ns");
  std::string text = to_text(layers_table(order, whole), output.terminal);
  if (order.size() < count) {
    text += output.terminal.paint(Ink::dim, fmt::format("  … {}; --top 0 shows all",
                                                        format_counted(count - order.size(), "more layer"))) +
            '\n';
  }
  if (layers.operator_ns == 0) return text;
  return text + fmt::format("\nOf {} of operators inside forward and backward passes, {} has a layer.\n",
                            format_duration(layers.operator_ns),
                            format_share(share_of(layers.layer_operator_ns, layers.operator_ns)));
}

}  // namespace opscope
