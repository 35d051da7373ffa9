#pragma once

#include <map>
#include <string>
#include <tuple>

#include "analysis/durations.hpp"
#include "analysis/grouping.hpp"

namespace opscope {

struct NodeTotals {
  std::string type, outputs, layouts, output_layouts;
  uint32_t block_count = 0;
  Durations runs;  // the device time of each run; for a node with no task, the time of each scope
  uint64_t tasks = 0;
  int64_t total_ns = 0;  // of its host scopes
  int64_t self_ns = 0;
  int64_t device_ns = 0;

  void merge(const NodeTotals& other);
};

struct NodesResult {
  using Key = std::tuple<std::string, uint32_t, std::string, std::string>;  // graph, index, name, shape

  std::map<Key, NodeTotals> rows;
  int64_t device_ns = 0;           // of all tasks
  int64_t nodeless_device_ns = 0;  // of tasks that belong to no node

  void merge(NodesResult other);
};

// The time of each node of a compiled graph that ran.
NodesResult analyse_nodes(const Tables& tables);

}  // namespace opscope
