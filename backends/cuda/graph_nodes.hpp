#pragma once

#include <opscope/backend.h>

#include <deque>
#include <mutex>
#include <unordered_map>

namespace opscope::cuda {

// Where each node of a CUDA graph came from, and which launch each of its runs belongs to. Hold its mutex for
// every call.
class GraphNodes {
 public:
  std::mutex& mutex() { return mutex_; }

  void created(uint64_t node, opscope_origin origin);
  // Instantiation clones every node under a new id, and that is the id which its tasks have.
  void cloned(uint64_t node, uint64_t original);
  void destroyed(uint64_t node);
  opscope_origin origin_of(uint64_t node) const;

  // Before CUDA 13.1 Update 1, a graph's tasks may have a wrong correlation id in all recordings but a
  // process's first. Launches of one graph run in turn, so a node's nth run belongs to its graph's nth
  // launch.
  void distrust_ids();
  bool distrusts_ids() const { return distrusts_ids_; }
  void launched(uint32_t graph, uint32_t correlation);
  void launch_failed(uint32_t graph);
  // Records were dropped, so runs can no longer be counted.
  void lose_count() { can_count_ = false; }
  // For a node's runs, in their order. Gives 0 if the launch cannot be told.
  uint32_t launch_of(uint32_t graph, uint64_t node, uint32_t correlation);

 private:
  struct Node {
    opscope_origin origin = 0;
    uint32_t last_correlation = 0;
    uint64_t runs = 0;
  };

  struct Launches {
    std::deque<uint32_t> correlations;  // the newest
    uint64_t count = 0;
  };

  Node* find_or_add(uint64_t node);

  std::mutex mutex_;
  std::unordered_map<uint64_t, Node> nodes_;
  std::deque<uint64_t> destroyed_;  // their last records may still be on the way
  std::unordered_map<uint32_t, Launches> launches_;
  bool distrusts_ids_ = false;
  bool can_count_ = true;
};

}  // namespace opscope::cuda
