#include "analysis/predict/slice_stacks.hpp"

#include <bit>

namespace opscope {

SliceStacks::SliceStacks(const Tables& tables, const Tables& rank, const Column<ThreadId, Slices>& slices,
                         Interval range, StackTree& tree)
    : tables_(tables), slices_(slices), calls_(tables, tree) {
  if (tables.samples.empty()) return;
  sightings_ = sightings_of(tables, rank, tree, std::max(range.start_ns, -kTimeLimitNs) - 1);
  std::erase_if(sightings_, [&](const Sighting& seen) {
    return seen.node == 0 || seen.sample.duration_ns <= 0 || seen.sample.time_ns < range.start_ns ||
           seen.sample.time_ns >= range.end_ns;
  });
  for (const Sighting& seen : sightings_) {
    if (seen.thread == ThreadId::none || seen.role == ThreadRole::helper) continue;
    // One that stands for several looks may have been taken just as the thread moved on.
    const int64_t look_ns = seen.sample.time_ns - (seen.sample.count > 1 ? seen.sample.duration_ns / 4 : 0);
    alike_[likeness(seen.thread, slices[seen.thread].at(look_ns))][seen.node] += seen.sample.duration_ns;
    if (const ScopeId op = operator_around(tables, seen.scope); op != ScopeId::none)
      by_operator_[name_of(op)][seen.node] += seen.sample.duration_ns;
  }
}

SliceStacks::Likeness SliceStacks::likeness(ThreadId thread, size_t place) const {
  // Short slices are too many to tell apart, and of the long ones a stall must not pass for the usual.
  constexpr uint64_t kShortNs = 1 << 19;
  const Slices& slices = slices_[thread];
  const Interval time = slices.time(place);
  const uint64_t length =
      (static_cast<uint64_t>(time.end_ns) - static_cast<uint64_t>(time.start_ns)) / kShortNs;
  const ScopeId before = place > 0 && length > 0 ? slices.scope(place - 1) : ScopeId::none;
  return {thread, name_of(slices.scope(place)), name_of(before), static_cast<int>(std::bit_width(length))};
}

const NodeTimes* SliceStacks::of_traced(ScopeId id) const {
  if (id == ScopeId::none || calls_.node[id] == 0) return nullptr;
  if (!traced_.contains(calls_.node[id])) traced_ = {{calls_.node[id], 1}};
  return &traced_;
}

const NodeTimes* SliceStacks::of_slice(ThreadId thread, size_t place) const {
  if (!calls_.empty()) return of_traced(slices_[thread].scope(place));
  if (alike_.empty()) return nullptr;
  Likeness wanted = likeness(thread, place);
  // A length may fall on either side of a power of two.
  for (const int change : {0, 1, -2}) {
    std::get<int>(wanted) += change;
    if (const auto found = alike_.find(wanted); found != alike_.end()) return &found->second;
  }
  return of_launch(slices_[thread].scope(place));
}

const NodeTimes* SliceStacks::of_launch(ScopeId call) const {
  if (!calls_.empty()) return of_traced(call);
  const ScopeId op = operator_around(tables_, call);
  const auto found = op != ScopeId::none ? by_operator_.find(name_of(op)) : by_operator_.end();
  return found != by_operator_.end() ? &found->second : nullptr;
}

}  // namespace opscope
