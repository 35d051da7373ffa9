#pragma once

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <opscope/opscope.h>

#include <algorithm>
#include <map>
#include <vector>

#include "fork_safe_mutex.hpp"

namespace opscope::pytorch {

// Which layer made each autograd node. Autograd numbers a thread's nodes as it makes them, so it is enough to
// note the number at each layer's entry and exit, and operators pay nothing.
class LayerHistory {
 public:
  // Never destroyed: callbacks go on arriving while the process exits.
  static LayerHistory& only() {
    static auto* const history = new LayerHistory;
    return *history;
  }

  void enter(opscope_site layer) {
    open_layers().push_back(layer);
    note(layer);
  }

  void leave() {
    std::vector<opscope_site>& open = open_layers();
    if (!open.empty()) open.pop_back();
    note(open.empty() ? opscope_site{} : open.back());
  }

  // Its state is 0 if no layer did.
  opscope_site maker_of(uint64_t thread, uint64_t node) {
    const std::lock_guard<std::mutex> lock(fork_safe_mutex<LayerHistory>());
    const auto found = threads_.find(thread);
    return found != threads_.end() ? found->second.layer_of(node) : opscope_site{};
  }

 private:
  static constexpr size_t kMostThreads = 64;

  // Those of one thread. The first is of no layer, and before all nodes.
  class Changes {
   public:
    size_t size() const { return all_.size(); }

    void add(uint64_t first_node, opscope_site layer) {
      if (all_.size() > 1 && all_.back().first_node == first_node) all_.pop_back();
      if (all_.size() == kMost) all_.erase(all_.begin() + 1, all_.begin() + kMost / 2);
      near_ = all_.size();
      all_.push_back({first_node, layer});
    }

    // A backward pass asks for the nodes from the last to the first, as a rule.
    opscope_site layer_of(uint64_t node) {
      for (size_t looks = 0; looks < 4 && all_[near_].first_node > node; ++looks) --near_;
      if (all_[near_].first_node > node || (near_ + 1 < all_.size() && all_[near_ + 1].first_node <= node))
        search(node);
      return all_[near_].layer;
    }

   private:
    static constexpr size_t kMost = 1 << 18;

    struct Change {
      uint64_t first_node;
      opscope_site layer;
    };

    __attribute__((noinline)) void search(uint64_t node) {
      const auto after =
          std::upper_bound(all_.begin(), all_.end(), node,
                           [](uint64_t number, const Change& at) { return number < at.first_node; });
      near_ = static_cast<size_t>(after - all_.begin()) - 1;
    }

    std::vector<Change> all_{Change{}};
    size_t near_ = 0;  // the last that was added or found
  };

  static std::vector<opscope_site>& open_layers() {
    static thread_local std::vector<opscope_site> open;
    return open;
  }

  void note(opscope_site layer) {
    const uint64_t first_node = at::sequence_number::peek();
    const uint64_t thread = at::RecordFunction::currentThreadId();
    const std::lock_guard<std::mutex> lock(fork_safe_mutex<LayerHistory>());
    if (threads_.size() >= kMostThreads && threads_.count(thread) == 0) {
      const auto fewer = [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); };
      threads_.erase(std::min_element(threads_.begin(), threads_.end(), fewer));
    }
    threads_[thread].add(first_node, layer);
  }

  std::map<uint64_t, Changes> threads_;
};

}  // namespace opscope::pytorch
