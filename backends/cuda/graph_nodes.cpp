#include "graph_nodes.hpp"

#include <algorithm>
#include <utility>

namespace opscope::cuda {
namespace {

constexpr size_t kMostNodes = 1 << 21;
constexpr size_t kMostDestroyed = 1 << 17;
constexpr size_t kMostGraphs = 1 << 12;
constexpr size_t kMostLaunches = 1 << 12;

}  // namespace

GraphNodes::Node* GraphNodes::find_or_add(uint64_t node) {
  return nodes_.size() < kMostNodes || nodes_.contains(node) ? &nodes_[node] : nullptr;
}

// A clone is announced as a new node too, before or after it is announced as a clone.
void GraphNodes::created(uint64_t node, opscope_origin origin) {
  if (nodes_.size() < kMostNodes) nodes_.try_emplace(node, Node{origin});
}

void GraphNodes::cloned(uint64_t node, uint64_t original) {
  const opscope_origin origin = origin_of(original);
  if (Node* const clone = find_or_add(node)) clone->origin = origin;
}

void GraphNodes::destroyed(uint64_t node) {
  destroyed_.push_back(node);
  if (destroyed_.size() <= kMostDestroyed) return;
  nodes_.erase(destroyed_.front());
  destroyed_.pop_front();
}

opscope_origin GraphNodes::origin_of(uint64_t node) const {
  const auto found = nodes_.find(node);
  return found != nodes_.end() ? found->second.origin : 0;
}

void GraphNodes::distrust_ids() {
  distrusts_ids_ = can_count_ = true;
  launches_.clear();
  for (auto& [id, node] : nodes_) node.runs = 0;
}

void GraphNodes::launched(uint32_t graph, uint32_t correlation) {
  if (launches_.size() >= kMostGraphs && !launches_.contains(graph)) return;
  Launches& launches = launches_[graph];
  if (launches.correlations.size() == kMostLaunches) launches.correlations.pop_front();
  launches.correlations.push_back(correlation);
  ++launches.count;
}

void GraphNodes::launch_failed(uint32_t graph) {
  const auto found = launches_.find(graph);
  if (found == launches_.end() || found->second.correlations.empty()) return;
  found->second.correlations.pop_back();
  --found->second.count;
}

uint32_t GraphNodes::launch_of(uint32_t graph, uint64_t node, uint32_t correlation) {
  const auto found = launches_.find(graph);
  Node* const known = find_or_add(node);
  if (found == launches_.end() || known == nullptr) return correlation;
  const auto& [correlations, count] = found->second;
  const uint64_t age = count - 1 - known->runs++;
  const bool is_repeat = std::exchange(known->last_correlation, correlation) == correlation;
  if (!is_repeat && std::find(correlations.rbegin(), correlations.rend(), correlation) != correlations.rend())
    return correlation;
  return can_count_ && age < correlations.size() ? correlations.rbegin()[static_cast<ptrdiff_t>(age)] : 0;
}

}  // namespace opscope::cuda
