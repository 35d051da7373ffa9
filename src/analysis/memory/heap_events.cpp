#include "analysis/memory/heap_events.hpp"

#include <unordered_map>

#include "analysis/dumps/allocator.hpp"
#include "analysis/scopes/layer_map.hpp"
#include "base/search.hpp"

namespace opscope {
namespace {

// Numbers the places at which memory is allocated.
class PlaceFinder {
 public:
  explicit PlaceFinder(const Tables& tables)
      : tables_(tables), layers_(tables), by_thread_(tables.threads.size()) {
    for (const ScopeId id : tables.scopes.ids()) {
      if (!tables.scopes.flags[id].asynchronous) by_thread_[tables.scopes.thread[id]].push_back(id);
    }
    for (const AllocationSite& site : tables.allocation_sites) sites_[{site.device, site.time_ns}] = &site;
  }

  bool is_earlier(const Allocation& allocation) const {
    const AllocationSite* const site = site_of(allocation);
    return site != nullptr && site->is_earlier;
  }

  // The operator is the outermost, such as aten::linear, as the innermost is nearly always aten::empty.
  PlaceId of(const Allocation& allocation) {
    const ScopeTable& scopes = tables_.scopes;
    const ScopeId innermost = scope_at(allocation.thread, allocation.time_ns);
    ScopeId named = innermost;
    while (named != ScopeId::none && scopes.kind[named] == ScopeKind::runtime) named = scopes.parent[named];
    const auto is_op = [&](ScopeId id) { return id != ScopeId::none && scopes.kind[id] == ScopeKind::op; };
    while (is_op(named) && is_op(scopes.parent[named])) named = scopes.parent[named];
    const ScopeId around = is_op(named) ? scopes.parent[named] : named;
    const bool names_scope = around != ScopeId::none && layers_.of(innermost) == LayerMap::kNone;
    const Key key{layers_.of(innermost), names_scope ? scopes.name[around] : StringId::empty,
                  is_op(named) ? scopes.name[named] : StringId::empty,
                  layers_.pass(innermost) == Pass::backward, source_number(site_of(allocation))};
    const auto [known, added] = ids_.try_emplace(key, static_cast<PlaceId>(keys_.size()));
    if (added) keys_.push_back(key);
    return known->second;
  }

  std::vector<HeapPlace> all() const {
    std::vector<HeapPlace> places;
    places.reserve(keys_.size());
    for (const auto& [layer, scope, op, is_backward, source] : keys_) {
      places.push_back(
          {{layers_.names()[layer].path, std::string(tables_.strings[scope]),
            std::string(without_engine_prefix(tables_.strings[op])), is_backward, sources_[source]},
           source == kEarlier});
    }
    return places;
  }

 private:
  using Key = std::tuple<LayerMap::Layer, StringId, StringId, bool, size_t>;

  static constexpr size_t kNoSource = 0, kEarlier = 1;

  const AllocationSite* site_of(const Allocation& allocation) const {
    const auto found = sites_.find({allocation.device, allocation.time_ns});
    return found != sites_.end() ? found->second : nullptr;
  }

  size_t source_number(const AllocationSite* site) {
    if (site == nullptr) return kNoSource;
    if (site->frame == FrameId::none) return site->is_earlier ? kEarlier : kNoSource;
    const auto [of_frame, is_new] = sources_by_frame_.try_emplace(site->frame);
    if (!is_new) return of_frame->second;
    const auto [known, added] =
        source_numbers_.try_emplace(blamed_source(tables_, site->frame), sources_.size());
    if (added) sources_.push_back(known->first);
    return of_frame->second = known->second;
  }

  ScopeId scope_at(ThreadId thread, int64_t time_ns) const {
    if (thread == ThreadId::none) return ScopeId::none;
    const ScopeTable& scopes = tables_.scopes;
    const auto after = std::ranges::upper_bound(by_thread_[thread], time_ns, {},
                                                [&](ScopeId id) { return scopes.start_ns[id]; });
    ScopeId scope = after != by_thread_[thread].begin() ? after[-1] : ScopeId::none;
    while (scope != ScopeId::none && scopes.end_ns[scope] < time_ns) scope = scopes.parent[scope];
    return scope;
  }

  const Tables& tables_;
  LayerMap layers_;
  Column<ThreadId, std::vector<ScopeId>> by_thread_;
  std::map<Key, PlaceId> ids_;
  std::vector<Key> keys_;
  std::map<std::pair<int32_t, int64_t>, const AllocationSite*> sites_;
  std::vector<std::optional<Source>> sources_{kEarlier + 1};
  std::map<std::optional<Source>, size_t> source_numbers_;
  std::unordered_map<FrameId, size_t> sources_by_frame_;
};

}  // namespace

HeapEvents heap_events_of(const Tables& tables) {
  HeapEvents result;
  // The first request may be the one that failed.
  for (const AllocatorState& state : tables.allocator_states) result.heaps[{state.device, ProcessId::none}];
  if (tables.allocations.empty()) return result;
  PlaceFinder places(tables);
  for (const Allocation& allocation : tables.allocations) {
    const ProcessId process = process_of_thread(tables, allocation.thread);
    if (!tables.window.holds(allocation.time_ns)) continue;
    if (process != ProcessId::none && tables.processes[process].role != Process::Role::main) continue;
    const bool allocates = allocation.bytes > 0;
    result.heaps[{allocation.device, process}].push_back(
        {allocation, allocates ? places.of(allocation) : 0, allocates && !places.is_earlier(allocation)});
  }
  for (auto& [key, events] : result.heaps)
    put_in_order(events, [](const HeapEvent& event) { return event.allocation.time_ns; });
  result.places = places.all();
  return result;
}

}  // namespace opscope
