#include "format/node_matcher.hpp"

#include <algorithm>
#include <tuple>

namespace opscope::format {

namespace {

auto order_of(const IndexedGraph::Place& place) { return place.key.order(); }

}  // namespace

IndexedGraph::IndexedGraph(GraphDescription description) : description_(std::move(description)) {
  std::map<int64_t, uint32_t> tasks_by_stream;
  for (uint32_t node = 0; node < description_.nodes.size(); ++node) {
    const std::vector<TaskKey>& tasks = description_.nodes[node].tasks;
    for (const TaskKey& key : tasks) {
      places_.push_back({key, tasks_by_stream[key.stream]++, node, &key == tasks.data()});
    }
  }
  std::ranges::stable_sort(places_, {}, order_of);
}

std::span<const IndexedGraph::Place> IndexedGraph::places(const TaskKey& key) const {
  const auto first = std::ranges::lower_bound(places_, key.order(), {}, order_of);
  return {first, std::ranges::upper_bound(first, places_.end(), key.order(), {}, order_of)};
}

void NodeMatcher::load(const GraphLoad& load, std::shared_ptr<const IndexedGraph> graph) {
  // The earlier graph's unload may have been lost.
  unload({load.graph, load.time_ns});
  loads_by_graph_[load.graph].push_back(loads_.size());
  loads_.push_back({load, std::move(graph), ++serials_});
}

void NodeMatcher::unload(const GraphUnload& unload) {
  const auto found = loads_by_graph_.find(unload.graph);
  if (found == loads_by_graph_.end()) return;
  int64_t& unloaded_ns = loads_[found->second.back()].unloaded_ns;
  unloaded_ns = std::min(unloaded_ns, unload.time_ns);
}

void NodeMatcher::forget_unloaded_before(int64_t time_ns) {
  if (std::erase_if(loads_, [&](const Load& load) { return load.unloaded_ns < time_ns; }) == 0) return;
  loads_by_graph_.clear();
  for (size_t at = 0; at < loads_.size(); ++at) loads_by_graph_[loads_[at].record.graph].push_back(at);
  last_by_stream_.clear();
  loaded_.clear();
  swept_ = 0;
}

void NodeMatcher::find_loaded(int64_t from_ns, int64_t to_ns) {
  if (from_ns < swept_from_ns_) {
    loaded_.clear();
    swept_ = 0;
  }
  // Devices' errors differ, so `from_ns` may step back a little without the tasks doing so.
  constexpr int64_t kMarginNs = 1'000'000;
  if (swept_ == 0 || from_ns - kMarginNs > swept_from_ns_) swept_from_ns_ = from_ns - kMarginNs;
  for (; swept_ < loads_.size() && loads_[swept_].record.time_ns <= to_ns; ++swept_)
    loaded_.push_back(swept_);
  std::erase_if(loaded_, [&](size_t at) { return loads_[at].unloaded_ns < swept_from_ns_; });
}

std::optional<NodeMatcher::Match> NodeMatcher::match(DeviceOpening opening, const TaskKey& key,
                                                     int64_t start_ns, int64_t error_ns) {
  error_ns = std::min<int64_t>(error_ns, 1'000'000'000);
  find_loaded(start_ns - error_ns, start_ns + error_ns);
  LastTask& last = last_by_stream_[{opening, key.stream}];
  const Load* best_load = nullptr;
  const IndexedGraph::Place* best = nullptr;
  std::tuple<bool, bool, bool> best_merit;
  bool is_guess = false;
  for (const size_t at : loaded_) {
    const Load& load = loads_[at];
    const auto loaded_within = [&](int64_t slack_ns) {
      return load.record.time_ns <= start_ns + slack_ns && load.unloaded_ns >= start_ns - slack_ns;
    };
    if (load.record.opening != opening || !loaded_within(error_ns)) continue;
    for (const IndexedGraph::Place& place : load.graph->places(key)) {
      const bool follows = load.serial == last.load_serial && place.position == last.position + 1;
      const std::tuple merit(loaded_within(0), follows, place.position == 0);
      if (best != nullptr && merit < best_merit) continue;
      is_guess = best != nullptr && merit == best_merit;
      // Loads are in the order of their times.
      if (is_guess && best_load == &load) continue;
      best_load = &load;
      best = &place;
      best_merit = merit;
    }
  }
  if (best == nullptr) return std::nullopt;
  last = {best_load->serial, best->position};
  return Match{best_load->graph, best_load->record.graph, opening, best->node, best->begins_run, is_guess};
}

std::optional<NodeMatcher::Match> NodeMatcher::match(NodeName name, int64_t time_ns) const {
  const auto found = loads_by_graph_.find(name.graph);
  if (found == loads_by_graph_.end()) return std::nullopt;
  const auto after = std::ranges::upper_bound(found->second, time_ns, {},
                                              [&](size_t at) { return loads_[at].record.time_ns; });
  const Load& load = loads_[after == found->second.begin() ? *after : after[-1]];
  if (name.node >= load.graph->description().nodes.size()) return std::nullopt;
  return Match{load.graph, name.graph, load.record.opening, name.node};
}

}  // namespace opscope::format
