#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/stacks/code_owner.hpp"
#include "model/tables.hpp"

namespace opscope {

// A line in a function.
struct Source {
  std::string function, file;
  int32_t first_line = 0, line = 0;
  uint64_t file_hash = 0;  // as StackFrame's

  auto operator<=>(const Source&) const = default;  // NOLINT(modernize-use-nullptr): a false report
};

Source source_of(const Tables& tables, FrameId frame);
// The outermost first.
std::vector<Source> stack_of(const Tables& tables, FrameId innermost);

// Stacks by their names, so that those of pieces and ranks can be merged. Number 0 is no place and no node.
struct StackTree {
  struct Place {
    Source source;
    CodeOwner owner = CodeOwner::python;
    uint32_t function = 0;  // the place of its first line, which stands for all its lines
  };

  // A caller comes before what it calls.
  struct Node {
    uint32_t caller = 0, place = 0;
    uint32_t own = 0;  // the innermost node of own code, from this one outwards
  };

  std::vector<Place> places = std::vector<Place>(1);
  std::vector<Node> nodes = std::vector<Node>(1);
  std::map<Source, uint32_t> place_numbers;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> node_numbers;

  uint32_t add_place(const Source& source);
  uint32_t add_node(uint32_t caller, uint32_t place);
  const Place& place_of(uint32_t node) const { return places[nodes[node].place]; }
  // Gives the number that each of the other's nodes has here.
  std::vector<uint32_t> absorb(const StackTree& other);
};

}  // namespace opscope
