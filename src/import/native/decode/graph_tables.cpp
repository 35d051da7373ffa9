#include "import/native/decode/graph_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "format/trace_writer.hpp"
#include "model/shape_text.hpp"

namespace opscope {
namespace {

using format::GraphDescription;
using Role = GraphDescription::Role;

std::string shapes_text(const std::vector<GraphDescription::Tensor>& tensors) {
  ShapeText text;
  for (const GraphDescription::Tensor& tensor : tensors) text.tensor(tensor.element_type, tensor.dimensions);
  return std::string(text.text());
}

std::string layouts_text(const std::vector<GraphDescription::Tensor>& tensors) {
  std::string text;
  bool any = false;
  for (const GraphDescription::Tensor& tensor : tensors) {
    text += (text.empty() ? "" : ", ") + (tensor.layout.empty() ? "-" : tensor.layout);
    any = any || !tensor.layout.empty();
  }
  return any ? text : "";
}

}  // namespace

void GraphTables::define(format::RecordType type, format::ByteReader in) {
  if (type == format::RecordType::graph) {
    descriptions_[format::checksum(in.rest())] =
        std::make_shared<format::IndexedGraph>(format::read_graph(in));
  } else if (type == format::RecordType::graph_load) {
    changes_.emplace_back(format::read_graph_load(in), true);
  } else if (type == format::RecordType::graph_unload) {
    const format::GraphUnload unload = format::read_graph_unload(in);
    changes_.emplace_back(format::GraphLoad{.graph = unload.graph, .time_ns = unload.time_ns}, false);
  }
}

void GraphTables::settle(std::string forward_point, std::string backward_point) {
  forward_point_ = std::move(forward_point);
  backward_point_ = std::move(backward_point);
  std::ranges::stable_sort(changes_, {}, [](const auto& change) { return change.first.time_ns; });
  for (const auto& [load, is_load] : std::exchange(changes_, {})) {
    const auto description = descriptions_.find(load.description);
    if (is_load && description != descriptions_.end()) {
      matcher_.load(load, description->second);
    } else {
      matcher_.unload({load.graph, load.time_ns});
    }
  }
}

void GraphTables::mark_default_points(const GraphDescription& graph, NodeId first) {
  const auto row = [&](size_t at) -> Node& {
    return builder_.tables().nodes[static_cast<NodeId>(index_of(first) + at)];
  };
  const auto raise = [](Node::Point& point, Node::Point to) { point = std::max(point, to); };
  const size_t count = graph.nodes.size();
  std::vector<size_t> computing;
  const GraphDescription::Node* last_collective = nullptr;
  for (size_t at = 0; at < count; ++at) {
    const GraphDescription::Node& node = graph.nodes[at];
    if (node.role == Role::collective) last_collective = &node;
    if (node.role != Role::compute) continue;
    computing.push_back(at);
    for (const GraphDescription::Tensor& input : node.inputs) {
      if (input.producer - 1 < count && graph.nodes[input.producer - 1].role == Role::input) {
        raise(row(at).forward_start, Node::Point::by_role);
      }
    }
  }
  for (const size_t at : computing) {
    raise(row(at).forward_start, Node::Point::by_order);
    raise(row(at).backward_end, Node::Point::by_order);
  }
  if (last_collective == nullptr) return;
  for (const GraphDescription::Tensor& input : last_collective->inputs) {
    if (input.producer - 1 < count) raise(row(input.producer - 1).backward_end, Node::Point::by_role);
  }
}

NodeId GraphTables::row_of(const format::NodeMatcher::Match& match) {
  Column<NodeId, Node>& rows = builder_.tables().nodes;
  const auto [entry, added] = first_rows_.try_emplace(match.graph.get(), static_cast<NodeId>(rows.size()));
  if (added) {
    const GraphDescription& graph = match.graph->description();
    const auto named = [](const std::string& name, const std::string& point) {
      return name == point ? Node::Point::by_name : Node::Point::no;
    };
    for (const GraphDescription::Node& node : graph.nodes) {
      rows.add({builder_.intern(graph.name), static_cast<uint32_t>(&node - graph.nodes.data()),
                builder_.intern(node.name), builder_.intern(node.type),
                builder_.intern(shapes_text(node.inputs)), builder_.intern(shapes_text(node.outputs)),
                builder_.intern(layouts_text(node.inputs)), builder_.intern(layouts_text(node.outputs)),
                node.block_count, named(node.name, forward_point_), named(node.name, backward_point_),
                node.role == Role::collective});
    }
    mark_default_points(graph, entry->second);
    const auto place = [&](const std::string& name) {
      return std::ranges::find(graph.nodes, name, &GraphDescription::Node::name);
    };
    if (place(forward_point_) != graph.nodes.end() && place(backward_point_) < place(forward_point_)) {
      builder_.quality().note(
          concat("backward_point '", backward_point_, "' comes before forward_point '", forward_point_, "'"));
    }
  }
  return static_cast<NodeId>(index_of(entry->second) + match.node);
}

NodeId GraphTables::row_of(format::NodeName name, int64_t time_ns) {
  if (const auto match = matcher_.match(name, time_ns)) return row_of(*match);
  const auto [entry, added] = unknown_rows_.try_emplace({name.graph, name.node});
  if (!added) return entry->second;
  const std::string text = fmt::format("node {} of graph {}", name.node, name.graph);
  if (unknown_rows_.size() == 1)
    builder_.quality().note("a scope names " + text + ", which was never described");
  return entry->second = builder_.tables().nodes.add({builder_.intern(fmt::format("graph {}", name.graph)),
                                                      name.node, builder_.intern("(" + text + ")")});
}

void GraphTables::check_points() {
  const Tables& tables = builder_.tables();
  // A data worker or a launcher has the job's options too.
  if (descriptions_.empty() && tables.steps.empty()) return;
  Column<NodeId, uint8_t> ran(tables.nodes.size());
  for (const ScopeNode& row : tables.node_scopes) ran[row.node] = 1;
  for (const TaskNode& row : tables.node_tasks) ran[row.node] = 1;
  std::vector<std::string_view> names;
  for (const NodeId id : tables.nodes.ids()) {
    if (ran[id]) names.push_back(tables.strings[tables.nodes[id].name]);
  }
  for (const auto& [key, point] :
       {std::pair("forward_point", forward_point_), {"backward_point", backward_point_}}) {
    if (point.empty() || std::ranges::find(names, point) != names.end()) continue;
    builder_.quality().note(
        fmt::format("{} '{}' matches no node that ran, so the default point is used{}", key, point,
                    names.empty() ? "" : concat("; the nearest is '", nearest(point, names), "'")));
  }
}

}  // namespace opscope
