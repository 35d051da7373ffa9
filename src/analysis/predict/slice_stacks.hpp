#pragma once

#include <map>

#include "analysis/predict/slices.hpp"
#include "analysis/stacks/blame.hpp"
#include "analysis/stacks/sightings.hpp"

namespace opscope {

// Which stacks a slice's time belongs to. Few slices hold a sample, so those that are alike share theirs:
// they have the same scope's name, come after the same, and are about as long.
class SliceStacks {
 public:
  // The slices must be right in the range. Stacks are added to the tree.
  SliceStacks(const Tables& tables, const Tables& rank, const Column<ThreadId, Slices>& slices,
              Interval range, StackTree& tree);

  bool empty() const { return calls_.empty() && sightings_.empty(); }
  const std::vector<Sighting>& sightings() const { return sightings_; }

  // Each gives weights by stack, which last until the next call, or null.
  const NodeTimes* of_slice(ThreadId thread, size_t place) const;
  const NodeTimes* of_launch(ScopeId call) const;

 private:
  using Likeness = std::tuple<ThreadId, StringId, StringId, int>;

  Likeness likeness(ThreadId thread, size_t place) const;
  StringId name_of(ScopeId id) const {
    return id != ScopeId::none ? tables_.scopes.name[id] : StringId::empty;
  }
  const NodeTimes* of_traced(ScopeId id) const;

  const Tables& tables_;
  const Column<ThreadId, Slices>& slices_;
  TracedCalls calls_;
  std::vector<Sighting> sightings_;
  std::map<Likeness, NodeTimes> alike_;
  std::map<StringId, NodeTimes> by_operator_;
  mutable NodeTimes traced_;
};

// Calls visit(node, part) with parts that sum to `time_ns` exactly.
template <typename Visit>
void share_out(const NodeTimes& weights, int64_t time_ns, Visit visit) {
  double left = 0;
  for (const auto& entry : weights) left += static_cast<double>(entry.second);
  size_t more = weights.size();
  for (const auto& [node, weight] : weights) {
    const auto part_ns =
        --more == 0 ? time_ns
                    : static_cast<int64_t>(static_cast<double>(time_ns) * static_cast<double>(weight) / left);
    visit(node, part_ns);
    time_ns -= part_ns;
    left -= static_cast<double>(weight);
  }
}

}  // namespace opscope
