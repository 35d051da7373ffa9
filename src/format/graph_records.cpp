#include "format/graph_records.hpp"

namespace opscope::format {
namespace {

using Tensors = std::vector<GraphDescription::Tensor>;

void write_tensors(ByteWriter<std::string>& out, const Tensors& tensors) {
  out.number(tensors.size());
  for (const GraphDescription::Tensor& tensor : tensors) {
    out.text(tensor.element_type)
        .text(tensor.layout)
        .number(tensor.producer)
        .number(tensor.dimensions.size());
    for (const int64_t size : tensor.dimensions) out.signed_number(size);
  }
}

Tensors read_tensors(ByteReader& in) {
  Tensors tensors;
  read_list(in, [&] {
    GraphDescription::Tensor& tensor = tensors.emplace_back();
    tensor.element_type = in.text();
    tensor.layout = in.text();
    tensor.producer = read_small(in);
    read_list(in, [&] { tensor.dimensions.push_back(in.signed_number()); });
  });
  return tensors;
}

}  // namespace

// Each node is counted text, so that fields can be appended to it.
std::string encode(const GraphDescription& graph) {
  std::string bytes;
  ByteWriter(bytes).text(graph.name).number(graph.nodes.size());
  std::string node_bytes;
  for (const GraphDescription::Node& node : graph.nodes) {
    node_bytes.clear();
    ByteWriter out(node_bytes);
    out.text(node.name).text(node.type).number(static_cast<uint64_t>(node.role)).number(node.block_count);
    write_tensors(out, node.inputs);
    write_tensors(out, node.outputs);
    out.number(node.tasks.size());
    for (const TaskKey& task : node.tasks)
      out.signed_number(task.stream).number(task.id).number(task.generation);
    ByteWriter(bytes).text(node_bytes);
  }
  return bytes;
}

GraphDescription read_graph(ByteReader in) {
  GraphDescription graph{std::string(in.text())};
  read_list(in, [&] {
    ByteReader fields(in.text());
    GraphDescription::Node node{std::string(fields.text()),
                                std::string(fields.text()),
                                static_cast<GraphDescription::Role>(fields.number()),
                                read_small(fields),
                                read_tensors(fields),
                                read_tensors(fields)};
    read_list(fields, [&] {
      node.tasks.push_back({fields.signed_number(), read_small(fields), read_small(fields)});
    });
    if (!fields.overran()) graph.nodes.push_back(std::move(node));
  });
  return graph;
}

void append_record(std::string& payload, const GraphLoad& load) {
  append_filled(payload, RecordType::graph_load, [&](auto& out) {
    out.number(load.graph).number(load.description).number(load.opening).signed_number(load.time_ns);
  });
}

void append_record(std::string& payload, const GraphUnload& unload) {
  append_filled(payload, RecordType::graph_unload,
                [&](auto& out) { out.number(unload.graph).signed_number(unload.time_ns); });
}

GraphLoad read_graph_load(ByteReader in) {
  return {read_small(in), in.number(), read_small(in), in.signed_number()};
}

GraphUnload read_graph_unload(ByteReader in) { return {read_small(in), in.signed_number()}; }

}  // namespace opscope::format
