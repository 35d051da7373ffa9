#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "format/graph_records.hpp"

namespace opscope::format {

// A description, with its task ids made quick to find.
class IndexedGraph {
 public:
  struct Place {
    TaskKey key;
    uint32_t position;  // among the graph's tasks on that stream
    uint32_t node;
    bool begins_run;  // it is the node's first task
  };

  explicit IndexedGraph(GraphDescription description);

  const GraphDescription& description() const { return description_; }
  // By position. There are several where ids wrap around within the graph.
  std::span<const Place> places(const TaskKey& key) const;

 private:
  GraphDescription description_;
  std::vector<Place> places_;
};

// Joins tasks to nodes, for the reader and for live subscribers.
//
// A task id means a node only while its graph is loaded, which settles the reuse of streams and ids. Where
// ids have wrapped, several loaded nodes may have one id. A stream runs its tasks in order, so the node wins
// that follows the stream's last task; else one that begins a graph; else that of the newest graph.
class NodeMatcher {
 public:
  struct Match {
    std::shared_ptr<const IndexedGraph> graph;
    uint32_t graph_id = 0;
    DeviceOpening opening = 0;
    uint32_t node = 0;
    bool begins_run = false;
    bool is_guess = false;  // another node had as good a claim
  };

  // Loads and unloads come in the order of their times.
  void load(const GraphLoad& load, std::shared_ptr<const IndexedGraph> graph);
  void unload(const GraphUnload& unload);
  void forget_unloaded_before(int64_t time_ns);

  // Give tasks in the order of their starts, as far as that is known. A start may be off by `error_ns`.
  std::optional<Match> match(DeviceOpening opening, const TaskKey& key, int64_t start_ns, int64_t error_ns);
  // In the graph that was last loaded under that id by then.
  std::optional<Match> match(NodeName name, int64_t time_ns) const;

 private:
  struct Load {
    GraphLoad record;
    std::shared_ptr<const IndexedGraph> graph;
    uint64_t serial;
    int64_t unloaded_ns = INT64_MAX;
  };
  struct LastTask {
    uint64_t load_serial = 0;
    uint32_t position = 0;
  };

  void find_loaded(int64_t from_ns, int64_t to_ns);

  std::vector<Load> loads_;
  uint64_t serials_ = 0;
  std::map<uint32_t, std::vector<size_t>> loads_by_graph_;
  std::map<std::pair<DeviceOpening, int64_t>, LastTask> last_by_stream_;

  // Of the first `swept_` loads, those that had not been unloaded before `swept_from_ns_`.
  std::vector<size_t> loaded_;
  size_t swept_ = 0;
  int64_t swept_from_ns_ = INT64_MIN;
};

}  // namespace opscope::format
