#pragma once

#include <opscope/opscope.h>

#include "format/node_matcher.hpp"
#include "recorder/locks.hpp"

// The graphs that are loaded. They are kept whether or not anything is recording, so that a later recording
// or subscriber has them. Whatever here can fail throws Failure.
namespace opscope::recorder {

struct LoadedGraph {
  format::GraphLoad load;
  int32_t device;
  std::shared_ptr<const format::IndexedGraph> graph;
};

// It takes the state lock, once the slow part is done.
void describe_graph(const opscope_graph& graph);
void unload_graph(StateLock& lock, uint32_t graph);
void unload_graphs_of(StateLock& lock, int32_t device);

const LoadedGraph& loaded_graph(StateLock& lock, uint32_t graph);
// It takes the state lock.
std::string name_of_node(format::NodeName name);
// Oldest first.
std::vector<LoadedGraph> loaded_graphs(StateLock& lock);

}  // namespace opscope::recorder
