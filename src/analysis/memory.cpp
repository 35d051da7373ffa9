#include "analysis/memory.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/dumps/allocator.hpp"
#include "analysis/durations.hpp"
#include "analysis/layer_map.hpp"

namespace opscope {
namespace {

using PlaceId = uint32_t;

// Numbers the places at which memory is allocated.
class Places {
 public:
  explicit Places(const Tables& tables)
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
  // Whether all that is known of the place is that it came before the trace.
  bool is_earlier(PlaceId id) const { return std::get<4>(keys_[id]) == kEarlier; }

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

  MemoryUse::Place operator[](PlaceId id) const {
    const auto& [layer, scope, op, is_backward, source] = keys_[id];
    return {layers_.names()[layer].path, std::string(tables_.strings[scope]),
            std::string(without_engine_prefix(tables_.strings[op])), is_backward, sources_[source]};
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

// What is allocated, as the events are played.
class Heap {
 public:
  struct Held {
    int64_t bytes = 0, blocks = 0;
  };

  void play(const Allocation& event, PlaceId place) {
    if (event.address == 0) {
      play_by_size(event, place);
    } else {
      // A second allocation at one address means that the release was not seen.
      if (const auto block = blocks_.extract(event.address))
        change(block.mapped().place, -block.mapped().bytes, -1);
      if (event.bytes > 0) blocks_.emplace(event.address, Block{event.bytes, place});
    }
    if (event.bytes > 0) change(place, event.bytes, 1);
    total_bytes_ = std::max(event.allocated_bytes, known_bytes_);
  }

  int64_t total_bytes() const { return total_bytes_; }
  int64_t known_bytes() const { return known_bytes_; }
  const std::vector<Held>& by_place() const { return by_place_; }

 private:
  struct Block {
    int64_t bytes;
    PlaceId place;
  };

  // Kineto gave no addresses in 2021. A release is taken for that of the newest block of its size.
  void play_by_size(const Allocation& event, PlaceId place) {
    std::vector<PlaceId>& of_size = by_size_[std::abs(event.bytes)];
    if (event.bytes > 0) of_size.push_back(place);
    if (event.bytes > 0 || of_size.empty()) return;
    change(of_size.back(), event.bytes, -1);
    of_size.pop_back();
  }

  void change(PlaceId place, int64_t bytes, int64_t blocks) {
    if (place >= by_place_.size()) by_place_.resize(place + 1);
    accumulate(by_place_[place].bytes, bytes);
    by_place_[place].blocks += blocks;
    accumulate(known_bytes_, bytes);
  }

  std::unordered_map<uint64_t, Block> blocks_;
  std::unordered_map<int64_t, std::vector<PlaceId>> by_size_;
  std::vector<Held> by_place_;
  int64_t known_bytes_ = 0, total_bytes_ = 0;
};

// Follows each place's bytes from the end of one step to the end of the next.
class Growth {
 public:
  void end_step(const Heap& heap) {
    trends_.resize(heap.by_place().size());
    for (size_t place = 0; place < trends_.size(); ++place) {
      Trend& trend = trends_[place];
      const int64_t bytes = heap.by_place()[place].bytes;
      if (steps_ == 0) trend.first_bytes = trend.last_bytes = bytes;
      trend.rises += bytes > trend.last_bytes ? 1 : 0;
      trend.falls += bytes < trend.last_bytes ? 1 : 0;
      trend.last_bytes = bytes;
    }
    if (steps_++ == 0) total_.first_bytes = heap.total_bytes();
    total_.last_bytes = heap.total_bytes();
  }

  void conclude(const Places& places, MemoryUse& use) const {
    const int64_t changes = steps_ - 1;
    if (changes >= 1) use.growth_bytes_per_step = (total_.last_bytes - total_.first_bytes) / changes;
    for (PlaceId place = 0; place < trends_.size(); ++place) {
      const Trend& trend = trends_[place];
      if (keeps_growing(trend.rises, trend.falls, changes) && trend.last_bytes > trend.first_bytes)
        use.growers.push_back(
            {places[place], (trend.last_bytes - trend.first_bytes) / changes, trend.last_bytes});
    }
    std::ranges::stable_sort(use.growers, std::greater(), &MemoryUse::Grower::bytes_per_step);
  }

 private:
  struct Trend {
    int64_t first_bytes = 0, last_bytes = 0, rises = 0, falls = 0;
  };

  std::vector<Trend> trends_;
  Trend total_;
  int64_t steps_ = 0;
};

struct Event {
  const Allocation* allocation;
  PlaceId place;
};

void find_holders(std::span<const Event> up_to_peak, const Places& places, MemoryUse& use) {
  Heap heap;
  for (const auto& [allocation, place] : up_to_peak) heap.play(*allocation, place);
  use.earlier_bytes = heap.total_bytes() - heap.known_bytes();
  for (PlaceId place = 0; place < heap.by_place().size(); ++place) {
    const auto& [bytes, blocks] = heap.by_place()[place];
    if (places.is_earlier(place)) {
      use.earlier_bytes += bytes;
    } else if (bytes > 0) {
      use.holders.push_back({places[place], bytes, blocks});
    }
  }
  std::ranges::stable_sort(use.holders, std::greater(), &MemoryUse::Holder::bytes);
}

// Keeps the least, the most and the last of each stretch of time.
void thin(std::vector<MemoryUse::Level>& curve) {
  constexpr size_t kMostPoints = 2000;
  if (curve.size() > kMostPoints) {
    std::vector<MemoryUse::Level> kept{curve.front()};
    const int64_t stretch_ns = (curve.back().time_ns - curve.front().time_ns) / (kMostPoints / 4) + 1;
    for (auto first = curve.begin(); first != curve.end();) {
      const auto last = std::find_if(
          first, curve.end(), [&](const auto& at) { return at.time_ns - first->time_ns >= stretch_ns; });
      const auto [least, most] =
          std::minmax_element(first, last, [](const auto& a, const auto& b) { return a.bytes < b.bytes; });
      kept.insert(kept.end(), {*std::min(least, most), *std::max(least, most), last[-1]});
      first = last;
    }
    curve = std::move(kept);
  }
}

// `events` and `steps` are one process's, in the order of time.
MemoryUse follow_heap(std::span<const Event> events, const std::vector<const StepRow*>& steps,
                      const Places& places) {
  MemoryUse use;
  Heap heap;
  Growth growth;
  size_t played = 0;
  size_t up_to_peak = 0;
  const auto play_until = [&](int64_t time_ns, const StepRow* step) {
    int64_t most_bytes = heap.total_bytes();
    for (; played < events.size() && events[played].allocation->time_ns <= time_ns; ++played) {
      const auto& [allocation, place] = events[played];
      heap.play(*allocation, place);
      most_bytes = std::max(most_bytes, heap.total_bytes());
      if (allocation->excluded) continue;
      use.end_bytes = heap.total_bytes();
      use.curve.push_back({allocation->time_ns, use.end_bytes});
      use.allocations += allocation->bytes > 0 && !places.is_earlier(*allocation) ? 1 : 0;
      if (allocation->bytes <= 0 || heap.total_bytes() <= use.peak_bytes) continue;
      use.peak_bytes = heap.total_bytes();
      use.peak_step = step != nullptr ? std::optional(step->index) : std::nullopt;
      up_to_peak = played + 1;
    }
    return most_bytes;
  };
  std::optional<int64_t> last_bytes;
  for (const StepRow* step : steps) {
    play_until(step->start_ns - 1, nullptr);
    const auto allocations_before = use.allocations;
    const int64_t most_bytes = play_until(step->end_ns, step);
    if (step->unfinished || played == 0) continue;
    const std::optional<int64_t> before_bytes = std::exchange(last_bytes, heap.total_bytes());
    if (step->excluded) continue;
    // A profiler's last step may be a stub, begun just before it stopped.
    const bool is_warm = !step->warmup && use.allocations > allocations_before;
    use.steps.push_back({step->index, most_bytes, heap.total_bytes(),
                         before_bytes ? std::optional(*last_bytes - *before_bytes) : std::nullopt, is_warm});
    if (is_warm) growth.end_step(heap);
  }
  play_until(INT64_MAX, nullptr);
  thin(use.curve);
  if (up_to_peak == 0) return use;
  use.peak_ns = events[up_to_peak - 1].allocation->time_ns;
  use.peak_place = places[events[up_to_peak - 1].place];
  find_holders(events.first(up_to_peak), places, use);
  growth.conclude(places, use);
  return use;
}

}  // namespace

void MemoryResult::merge(MemoryResult later) {
  for (MemoryUse& next : later.uses) {
    const auto known = std::find_if(uses.rbegin(), uses.rend(), [&](const MemoryUse& use) {
      return use.rank == next.rank && use.device == next.device && use.process == next.process;
    });
    if (known == uses.rend()) {
      uses.push_back(std::move(next));
      continue;
    }
    known->peak_bytes = std::max(known->peak_bytes, next.peak_bytes);
    known->steps.insert(known->steps.end(), next.steps.begin(), next.steps.end());
    known->curve.insert(known->curve.end(), next.curve.begin(), next.curve.end());
    thin(known->curve);
    if (known->growers.empty()) known->growers = std::move(next.growers);
  }
}

MemoryResult analyse_memory(const Tables& tables) {
  if (tables.allocations.empty() && tables.allocator_states.empty()) return {};
  const auto process_of = [&](ThreadId thread) {
    return thread != ThreadId::none ? tables.threads[thread].process : ProcessId::none;
  };
  Places places(tables);
  std::map<std::pair<int32_t, ProcessId>, std::vector<Event>> heaps;
  for (const Allocation& allocation : tables.allocations) {
    const ProcessId process = process_of(allocation.thread);
    if (!tables.window.holds(allocation.time_ns)) continue;
    if (process != ProcessId::none && tables.processes[process].role != Process::Role::main) continue;
    heaps[{allocation.device, process}].push_back(
        {&allocation, allocation.bytes > 0 ? places.of(allocation) : 0});
  }
  // The first request may be the one that failed.
  for (const AllocatorState& state : tables.allocator_states) heaps[{state.device, ProcessId::none}];
  std::vector<MemoryUse> uses;
  for (auto& [key, events] : heaps) {
    std::ranges::stable_sort(events, {}, [](const Event& event) { return event.allocation->time_ns; });
    std::vector<const StepRow*> steps;
    for (const StepRow& step : tables.steps) {
      if ((!step.bare || step.in_gap) && tables.window.holds(step.end_ns - 1) &&
          (step.thread == ThreadId::none || key.second == ProcessId::none ||
           process_of(step.thread) == key.second))
        steps.push_back(&step);
    }
    MemoryUse use = follow_heap(events, steps, places);
    use.rank = tables.rank.value_or(0);
    use.device = key.first;
    use.process = key.second;
    use.allocator = describe_allocator(tables, use.device, use.peak_ns);
    if (use.allocator) thin(use.allocator->curve);
    if (use.allocator) use.peak_bytes = std::max<int64_t>(use.peak_bytes, 0);
    if (use.peak_bytes >= 0) uses.push_back(std::move(use));
  }
  return {std::move(uses)};
}

}  // namespace opscope
