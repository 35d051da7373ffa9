#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

Source source_of(const Tables& tables, FrameId frame) {
  const StackFrame& row = tables.frames[frame];
  return {std::string(tables.strings[row.function]), std::string(tables.strings[row.file]), row.first_line,
          row.line, row.file_hash};
}

std::vector<Source> stack_of(const Tables& tables, FrameId innermost) {
  std::vector<Source> stack;
  for (FrameId at = innermost; at != FrameId::none; at = tables.frames[at].caller)
    stack.push_back(source_of(tables, at));
  std::ranges::reverse(stack);
  return stack;
}

uint32_t StackTree::add_place(const Source& source) {
  if (const auto found = place_numbers.find(source); found != place_numbers.end()) return found->second;
  const uint32_t function =
      source.line == source.first_line
          ? static_cast<uint32_t>(places.size())
          : add_place({source.function, source.file, source.first_line, source.first_line, source.file_hash});
  places.push_back({source, owner_of(source.file, source.function), function});
  return place_numbers[source] = static_cast<uint32_t>(places.size() - 1);
}

uint32_t StackTree::add_node(uint32_t caller, uint32_t place) {
  const auto number = static_cast<uint32_t>(nodes.size());
  const auto [entry, is_new] = node_numbers.try_emplace({caller, place}, number);
  if (is_new)
    nodes.push_back({caller, place, places[place].owner == CodeOwner::own ? number : nodes[caller].own});
  return entry->second;
}

std::vector<uint32_t> StackTree::absorb(const StackTree& other) {
  std::vector<uint32_t> own_places{0}, own_nodes{0};
  for (size_t at = 1; at < other.places.size(); ++at)
    own_places.push_back(add_place(other.places[at].source));
  for (size_t at = 1; at < other.nodes.size(); ++at)
    own_nodes.push_back(add_node(own_nodes[other.nodes[at].caller], own_places[other.nodes[at].place]));
  return own_nodes;
}

}  // namespace opscope
