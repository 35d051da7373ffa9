#pragma once

#include <map>

#include "format/node_matcher.hpp"
#include "model/builder.hpp"

namespace opscope {

// A recording's graphs, and the rows of the nodes that ran.
class GraphTables {
 public:
  explicit GraphTables(TablesBuilder& builder) : builder_(builder) {}

  void define(format::RecordType type, format::ByteReader in);
  // Once all is defined. The points are names of nodes, or empty.
  void settle(std::string forward_point, std::string backward_point);

  // Times are CLOCK_MONOTONIC's.
  format::NodeMatcher& matcher() { return matcher_; }
  NodeId row_of(const format::NodeMatcher::Match& match);
  // A name that no graph has gets a row that says so.
  NodeId row_of(format::NodeName name, int64_t time_ns);

  // Adds a note for each point that no node that ran has.
  void check_points();

 private:
  void mark_default_points(const format::GraphDescription& graph, NodeId first);

  TablesBuilder& builder_;
  std::map<uint64_t, std::shared_ptr<const format::IndexedGraph>> descriptions_;
  std::vector<std::pair<format::GraphLoad, bool>> changes_;  // false for an unload
  format::NodeMatcher matcher_;
  std::map<const format::IndexedGraph*, NodeId> first_rows_;
  std::map<std::pair<uint32_t, uint32_t>, NodeId> unknown_rows_;
  std::string forward_point_, backward_point_;
};

}  // namespace opscope
