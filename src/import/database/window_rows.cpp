#include "import/database/window_rows.hpp"

namespace opscope::database {
namespace {

class SpanSet {
 public:
  explicit SpanSet(std::vector<Span> spans) : spans_(std::move(spans)) {
    std::erase_if(spans_, [](Span span) { return span.is_empty(); });
    std::ranges::sort(spans_, {}, &Span::first);
    for (size_t at = 1; at < spans_.size(); ++at)
      spans_[at].last = std::max(spans_[at].last, spans_[at - 1].last);
  }

  // The furthest end of those that begin by `value`.
  int64_t reach_at(int64_t value) const {
    const auto after = std::ranges::upper_bound(spans_, value, {}, &Span::first);
    return after != spans_.begin() ? after[-1].last : INT64_MIN;
  }
  bool touches(Span span) const { return !span.is_empty() && reach_at(span.last) >= span.first; }

 private:
  std::vector<Span> spans_;  // each end is the furthest so far
};

class Choice {
 public:
  Choice(std::span<const Block> blocks, std::span<const EventTable> tables)
      : blocks_(blocks), tables_(tables), is_chosen_(blocks.size()) {}

  // With the tasks just before and after it, which bound the device's idle time.
  void add_touching(Window window) {
    std::optional<size_t> before, after;
    for (size_t at = 0; at < blocks_.size(); ++at) {
      const Span times = blocks_[at].times;
      if (times.is_empty()) continue;
      is_chosen_[at] = window.touches({times.first, times.last});
      if (is_chosen_[at] || holds(blocks_[at]) != EventTable::Holds::tasks) continue;
      if (times.last < window.start_ns) {
        if (!before || times.last > blocks_[*before].times.last) before = at;
      } else if (!after || times.first < blocks_[*after].times.first) {
        after = at;
      }
    }
    if (before) is_chosen_[*before] = true;
    if (after) is_chosen_[*after] = true;
  }

  void add_linked(KeyOf key) {
    const SpanSet keys = spans_of([&](const Block& block) { return block.keys[key]; });
    for (size_t at = 0; at < blocks_.size(); ++at) {
      if (keys.touches(blocks_[at].keys[key]) &&
          (key != kDetail || holds(blocks_[at]) == EventTable::Holds::details))
        is_chosen_[at] = true;
    }
  }

  void add_scopes_around_calls() {
    const auto is_host = [&](const Block& block) { return holds(block) == EventTable::Holds::host_events; };
    const SpanSet calls =
        spans_of([&](const Block& block) { return is_host(block) ? block.linked_times : Span(); });
    for (size_t at = 0; at < blocks_.size(); ++at) {
      if (is_host(blocks_[at]) && calls.touches(blocks_[at].times)) is_chosen_[at] = true;
    }
  }

  std::vector<const Block*> chosen() const {
    std::vector<const Block*> list;
    for (size_t at = 0; at < blocks_.size(); ++at) {
      if (is_chosen_[at]) list.push_back(&blocks_[at]);
    }
    return list;
  }

 private:
  EventTable::Holds holds(const Block& block) const { return tables_[block.table].holds; }

  template <typename Get>
  SpanSet spans_of(Get get) const {
    std::vector<Span> spans;
    for (const Block* block : chosen()) spans.push_back(get(*block));
    return SpanSet(std::move(spans));
  }

  std::span<const Block> blocks_;
  std::span<const EventTable> tables_;
  std::vector<bool> is_chosen_;
};

bool has_queue(std::span<const Block> blocks) {
  return std::ranges::any_of(blocks, [](const Block& block) { return !block.keys[kQueue].is_empty(); });
}

}  // namespace

std::vector<const Block*> blocks_for(Window window, std::span<const Block> blocks,
                                     std::span<const EventTable> tables) {
  Choice choice(blocks, tables);
  choice.add_touching(window);
  // Through a queue it is two links from an operator to its task.
  for (int links = has_queue(blocks) ? 2 : 1; links > 0; --links) {
    choice.add_linked(kLaunch);
    choice.add_linked(kQueue);
    choice.add_scopes_around_calls();
  }
  choice.add_linked(kDetail);
  return choice.chosen();
}

std::vector<Stretch> stretches_of(std::span<const Block> blocks, std::span<const EventTable> tables,
                                  int64_t end_ns) {
  // For the first launch of each block of tasks, by when the tasks of that and all earlier blocks have ended.
  std::vector<std::pair<int64_t, int64_t>> ends_by_launch;
  for (const Block& block : blocks) {
    if (tables[block.table].holds == EventTable::Holds::tasks && !block.keys[kLaunch].is_empty())
      ends_by_launch.emplace_back(block.keys[kLaunch].first, block.times.last);
  }
  std::ranges::sort(ends_by_launch);
  for (size_t at = 1; at < ends_by_launch.size(); ++at)
    ends_by_launch[at].second = std::max(ends_by_launch[at].second, ends_by_launch[at - 1].second);

  std::vector<Stretch> stretches;
  for (const Block& block : blocks) {
    if (block.events == 0) continue;
    int64_t reach_ns = block.keys[kQueue].is_empty() ? std::min(block.times.last, end_ns) : end_ns;
    const auto after =
        std::ranges::upper_bound(ends_by_launch, std::pair(block.keys[kLaunch].last, INT64_MAX));
    if (after != ends_by_launch.begin()) reach_ns = std::max(reach_ns, after[-1].second);
    stretches.push_back({{block.starts.first, block.starts.last}, reach_ns, block.events});
  }
  return stretches;
}

}  // namespace opscope::database
