#include "recorder/devices/graphs.hpp"

#include <algorithm>

#include "format/trace_writer.hpp"
#include "recorder/control/session.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/failure.hpp"
#include "recorder/live/live_feed.hpp"

namespace opscope::recorder {
namespace {

using format::GraphDescription;
using format::RecordType;

constexpr size_t kMostGraphBytes = format::kMostBlockBytes / 2;

std::map<uint32_t, LoadedGraph>& graphs() {
  static auto* const all = new std::map<uint32_t, LoadedGraph>;
  return *all;
}

template <typename Item>
std::span<const Item> list_of(const Item* items, size_t count, const char* name) {
  if (count > 0) required(items, name);
  if (count > kMostGraphBytes) throw Failure(OPSCOPE_ERROR_LIMIT, concat("there are too many `", name, "`"));
  return {items, count};
}

std::vector<GraphDescription::Tensor> copy_tensors(std::span<const opscope_node_tensor> given, size_t nodes) {
  std::vector<GraphDescription::Tensor> tensors;
  for (const auto& [tensor, layout, producer] : given) {
    if (producer > nodes) refuse_argument("a tensor's producer is not 0, or 1 + the index of a node");
    const std::span<const int64_t> sizes = list_of(tensor.dimensions, tensor.dimension_count, "dimensions");
    tensors.push_back({std::string(text_or_empty(tensor.element_type)),
                       {sizes.begin(), sizes.end()},
                       std::string(text_or_empty(layout)),
                       producer});
  }
  return tensors;
}

GraphDescription::Node copy_node(const opscope_node* given, size_t nodes) {
  const opscope_node& node = OPSCOPE_SIZED(given, opscope_node, task_count);
  if (text_or_empty(node.name).empty()) refuse_argument("it has no name");
  if (node.role > OPSCOPE_NODE_COLLECTIVE) refuse_argument("its role is none of OPSCOPE_NODE_*");
  GraphDescription::Node copy{node.name,
                              std::string(text_or_empty(node.type)),
                              static_cast<GraphDescription::Role>(node.role),
                              node.block_count,
                              copy_tensors(list_of(node.inputs, node.input_count, "inputs"), nodes),
                              copy_tensors(list_of(node.outputs, node.output_count, "outputs"), nodes)};
  for (const opscope_task_id& task : list_of(node.tasks, node.task_count, "tasks")) {
    copy.tasks.push_back({task.stream, task.id, task.generation});
  }
  return copy;
}

GraphDescription copy_graph(const opscope_graph& graph) {
  GraphDescription copy{graph.name != nullptr ? graph.name : "graph " + std::to_string(graph.id)};
  const size_t count = list_of(graph.nodes, graph.node_count, "nodes").size();
  for (size_t at = 0; at < count; ++at) {
    try {
      // The caller's nodes may be of a later release, and so longer than ours.
      const char* const bytes = reinterpret_cast<const char*>(graph.nodes) + at * graph.nodes->struct_size;
      copy.nodes.push_back(copy_node(reinterpret_cast<const opscope_node*>(bytes), count));
    } catch (const Failure& failure) {
      throw Failure(failure.status(),
                    concat("node ", std::to_string(at), " of ", copy.name, ": ", failure.what()));
    }
  }
  return copy;
}

}  // namespace

void describe_graph(const opscope_graph& graph) {
  auto indexed = std::make_shared<const format::IndexedGraph>(copy_graph(graph));
  const std::string bytes = encode(indexed->description());
  if (bytes.size() > kMostGraphBytes)
    throw Failure(OPSCOPE_ERROR_LIMIT, "the graph's description is over 32 MB");
  const uint64_t description = format::checksum(bytes);

  StateLock lock;
  const format::DeviceOpening opening =
      graph.device == OPSCOPE_HOST ? 0 : device_record(lock, graph.device).opening;
  if (const auto found = graphs().find(graph.id); found != graphs().end()) {
    if (found->second.load.description == description && found->second.device == graph.device) return;
    throw Failure(OPSCOPE_ERROR_ALREADY_EXISTS, concat("another graph is loaded with the id ",
                                                       std::to_string(graph.id), "; unload it first"));
  }
  const LoadedGraph& loaded = graphs()[graph.id] = {
      {graph.id, description, opening, clock_ns(CLOCK_MONOTONIC)}, graph.device, std::move(indexed)};
  std::string payload;
  append_record(payload, RecordType::graph, bytes);
  stand(lock, {RecordType::graph, description}, std::exchange(payload, {}));
  append_record(payload, loaded.load);
  stand(lock, {RecordType::graph_load, graph.id}, std::move(payload));
  live_feed().load(loaded.load, loaded.graph);
}

void unload_graph(StateLock& lock, uint32_t graph) {
  const uint64_t description = loaded_graph(lock, graph).load.description;
  graphs().erase(graph);
  const format::GraphUnload unload{graph, clock_ns(CLOCK_MONOTONIC)};
  std::string payload;
  append_record(payload, unload);
  withdraw(lock, {RecordType::graph_load, graph}, payload);
  if (std::ranges::none_of(graphs(),
                           [&](const auto& entry) { return entry.second.load.description == description; })) {
    withdraw(lock, {RecordType::graph, description});
  }
  live_feed().unload(unload);
}

void unload_graphs_of(StateLock& lock, int32_t device) {
  for (const LoadedGraph& loaded : loaded_graphs(lock)) {
    if (loaded.device == device) unload_graph(lock, loaded.load.graph);
  }
}

const LoadedGraph& loaded_graph(StateLock& /*lock*/, uint32_t graph) {
  const auto found = graphs().find(graph);
  if (found != graphs().end()) return found->second;
  throw Failure(OPSCOPE_ERROR_NOT_FOUND, concat("no graph is loaded with the id ", std::to_string(graph)));
}

std::string name_of_node(format::NodeName name) {
  const StateLock lock;
  const auto found = graphs().find(name.graph);
  const bool known = found != graphs().end() && name.node < found->second.graph->description().nodes.size();
  return known ? found->second.graph->description().nodes[name.node].name : "(unknown node)";
}

std::vector<LoadedGraph> loaded_graphs(StateLock& /*lock*/) {
  std::vector<LoadedGraph> all;
  for (const auto& [id, loaded] : graphs()) all.push_back(loaded);
  std::ranges::sort(all, {}, [](const LoadedGraph& loaded) { return loaded.load.time_ns; });
  return all;
}

}  // namespace opscope::recorder
