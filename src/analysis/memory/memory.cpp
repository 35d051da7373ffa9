#include "analysis/memory/memory.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <variant>

#include "analysis/dumps/allocator.hpp"
#include "analysis/durations.hpp"
#include "analysis/memory/heap_events.hpp"
#include "analysis/pieces.hpp"
#include "model/packed/row_packing.hpp"
#include "model/rank_steps.hpp"

namespace opscope {

template struct RowPage<MemoryUse::Step>;

namespace {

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

  // It takes only as long as there have been changes since the last call.
  void note_peak() {
    at_peak_.resize(by_place_.size());
    for (const PlaceId place : changed_) {
      at_peak_[place] = by_place_[place];
      has_changed_[place] = false;
    }
    changed_.clear();
    unknown_at_peak_bytes_ = total_bytes_ - known_bytes_;
  }

  const std::vector<Held>& at_peak() const { return at_peak_; }
  int64_t unknown_at_peak_bytes() const { return unknown_at_peak_bytes_; }
  int64_t total_bytes() const { return total_bytes_; }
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
    if (place >= by_place_.size()) {
      by_place_.resize(place + 1);
      has_changed_.resize(place + 1);
    }
    if (!has_changed_[place]) {
      changed_.push_back(place);
      has_changed_[place] = true;
    }
    accumulate(by_place_[place].bytes, bytes);
    by_place_[place].blocks += blocks;
    accumulate(known_bytes_, bytes);
  }

  std::unordered_map<uint64_t, Block> blocks_;
  std::unordered_map<int64_t, std::vector<PlaceId>> by_size_;
  std::vector<Held> by_place_, at_peak_;
  std::vector<PlaceId> changed_;  // since the peak
  std::vector<bool> has_changed_;
  int64_t known_bytes_ = 0, total_bytes_ = 0, unknown_at_peak_bytes_ = 0;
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

  void conclude(std::span<const HeapPlace> places, MemoryUse& use) const {
    const int64_t changes = steps_ - 1;
    if (changes >= 1) use.growth_bytes_per_step = (total_.last_bytes - total_.first_bytes) / changes;
    for (PlaceId place = 0; place < trends_.size(); ++place) {
      const Trend& trend = trends_[place];
      if (keeps_growing(trend.rises, trend.falls, changes) && trend.last_bytes > trend.first_bytes)
        use.growers.push_back(
            {places[place].place, (trend.last_bytes - trend.first_bytes) / changes, trend.last_bytes});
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

// Plays one allocator's events, and follows it from step to step.
class HeapFollower {
 public:
  // These tables have the steps.
  HeapFollower(const Tables& tables, ProcessId process)
      : tables_(tables), process_(process), steps_(all_steps(tables)) {}

  void play(const HeapEvent& event) {
    constexpr size_t kMostUnthinnedPoints = 1 << 20;
    const Allocation& allocation = event.allocation;
    move_to(allocation.time_ns);
    heap_.play(allocation, event.place);
    has_played_ = true;
    const int64_t bytes = heap_.total_bytes();
    step_peak_bytes_ = std::max(step_peak_bytes_, bytes);
    if (allocation.excluded) return;
    use_.end_bytes = bytes;
    use_.curve.push_back({allocation.time_ns, bytes});
    if (use_.curve.size() == kMostUnthinnedPoints) thin(use_.curve);
    use_.allocations += event.counts ? 1 : 0;
    if (allocation.bytes <= 0 || bytes <= use_.peak_bytes) return;
    use_.peak_bytes = bytes;
    use_.peak_ns = allocation.time_ns;
    use_.peak_step = is_in_step_ ? std::optional(steps_[next_].index) : std::nullopt;
    peak_place_ = event.place;
    heap_.note_peak();
  }

  MemoryUse finish(std::span<const HeapPlace> places) && {
    move_to(INT64_MAX);
    thin(use_.curve);
    if (use_.peak_bytes < 0) return std::move(use_);
    use_.peak_place = places[peak_place_].place;
    use_.earlier_bytes = heap_.unknown_at_peak_bytes();
    for (PlaceId place = 0; place < heap_.at_peak().size(); ++place) {
      const auto& [bytes, blocks] = heap_.at_peak()[place];
      if (places[place].is_earlier) {
        use_.earlier_bytes += bytes;
      } else if (bytes > 0) {
        use_.holders.push_back({places[place].place, bytes, blocks});
      }
    }
    std::ranges::stable_sort(use_.holders, std::greater(), &MemoryUse::Holder::bytes);
    growth_.conclude(places, use_);
    return std::move(use_);
  }

 private:
  bool is_its_own(const StepRow& step) const {
    return (!step.bare || step.in_gap) && tables_.window.holds(step.end_ns - 1) &&
           (step.thread == ThreadId::none || process_ == ProcessId::none ||
            process_of_thread(tables_, step.thread) == process_);
  }

  void move_to(int64_t time_ns) {
    for (; next_ < steps_.size() && steps_[next_].start_ns <= time_ns; ++next_) {
      if (!is_in_step_ && !is_its_own(steps_[next_])) continue;
      if (!std::exchange(is_in_step_, true)) {
        step_peak_bytes_ = heap_.total_bytes();
        allocations_before_ = use_.allocations;
      }
      if (time_ns <= steps_[next_].end_ns) return;
      is_in_step_ = false;
      end_step(steps_[next_]);
    }
  }

  void end_step(const StepRow& step) {
    if (step.unfinished || !has_played_) return;
    const int64_t bytes = heap_.total_bytes();
    const std::optional<int64_t> before_bytes = std::exchange(last_step_bytes_, bytes);
    if (step.excluded) return;
    // A profiler's last step may be a stub, begun just before it stopped.
    const bool is_warm = !step.warmup && use_.allocations > allocations_before_;
    use_.steps.push_back({step.index, step_peak_bytes_, bytes,
                          before_bytes ? std::optional(bytes - *before_bytes) : std::nullopt, is_warm});
    if (is_warm) growth_.end_step(heap_);
  }

  const Tables& tables_;
  ProcessId process_;
  RowView<StepRow> steps_;
  size_t next_ = 0;
  bool is_in_step_ = false, has_played_ = false;
  int64_t step_peak_bytes_ = 0;
  uint64_t allocations_before_ = 0;
  std::optional<int64_t> last_step_bytes_;
  PlaceId peak_place_ = 0;
  Heap heap_;
  Growth growth_;
  MemoryUse use_;
};

// All allocators of a rank, whose pieces come in the order of time.
class RankHeaps {
 public:
  // These tables have the steps.
  explicit RankHeaps(const Tables& tables) : tables_(tables) {}

  void play(HeapEvents piece) {
    std::vector<PlaceId> ids;
    for (HeapPlace& found : piece.places) {
      const MemoryUse::Place& place = found.place;
      const auto [known, added] = ids_.try_emplace(
          {place.layer, place.scope, place.op, place.is_backward, place.source, found.is_earlier},
          static_cast<PlaceId>(places_.size()));
      if (added) places_.push_back(std::move(found));
      ids.push_back(known->second);
    }
    for (auto& [key, events] : piece.heaps) {
      HeapFollower& follower = followers_.try_emplace(key, tables_, key.second).first->second;
      for (HeapEvent& event : events) {
        if (event.allocation.bytes > 0) event.place = ids[event.place];
        follower.play(event);
      }
    }
  }

  MemoryResult finish() && {
    MemoryResult result;
    for (auto& [key, follower] : followers_) {
      MemoryUse use = std::move(follower).finish(places_);
      use.rank = tables_.rank.value_or(0);
      std::tie(use.device, use.process) = key;
      use.allocator = describe_allocator(tables_, use.device, use.peak_ns);
      if (use.allocator) thin(use.allocator->curve);
      if (use.allocator) use.peak_bytes = std::max<int64_t>(use.peak_bytes, 0);
      if (use.peak_bytes >= 0) result.uses.push_back(std::move(use));
    }
    return result;
  }

 private:
  const Tables& tables_;
  std::vector<HeapPlace> places_;
  std::map<std::tuple<std::string, std::string, std::string, bool, std::optional<Source>, bool>, PlaceId>
      ids_;
  std::map<HeapKey, HeapFollower> followers_;
};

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
    known->steps.append(next.steps);
    known->curve.insert(known->curve.end(), next.curve.begin(), next.curve.end());
    thin(known->curve);
    if (known->growers.empty()) known->growers = std::move(next.growers);
  }
}

MemoryResult analyse_memory(const Tables& tables) {
  RankHeaps heaps(tables);
  heaps.play(heap_events_of(tables));
  return std::move(heaps).finish();
}

MemoryResult follow_memory(const Trace& trace) {
  using Found = std::variant<HeapEvents, MemoryResult>;
  MemoryResult all;
  std::optional<RankHeaps> heaps;
  fold_pieces(
      all_pieces_of(trace),
      [](const Tables& tables, const Tables& rank) {
        return rank.stretches.size() > 1 ? Found(heap_events_of(tables)) : Found(analyse_memory(tables));
      },
      [&](const Piece& piece, Found found) {
        if (auto* const whole = std::get_if<MemoryResult>(&found)) return all.merge(std::move(*whole));
        if (!heaps) heaps.emplace(*piece.rank);
        heaps->play(std::get<HeapEvents>(std::move(found)));
        if (!piece.ends_its_rank) return;
        all.merge(std::move(*heaps).finish());
        heaps.reset();
      });
  return all;
}

}  // namespace opscope
