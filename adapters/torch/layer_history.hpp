#pragma once

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <opscope/opscope.h>

#include <algorithm>
#include <deque>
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
    if (found == threads_.end()) return {};
    const std::deque<Change>& changes = found->second;
    // It is of the last forward pass as a rule.
    size_t recent = 64;
    while (recent < changes.size() && changes[changes.size() - recent].first_node > node) recent *= 4;
    const auto after = std::upper_bound(
        changes.end() - static_cast<ptrdiff_t>(std::min(recent, changes.size())), changes.end(), node,
        [](uint64_t number, const Change& at) { return number < at.first_node; });
    return after != changes.begin() ? after[-1].layer : opscope_site{};
  }

 private:
  static constexpr size_t kMostChanges = 1 << 17;
  static constexpr size_t kMostThreads = 64;

  struct Change {
    uint64_t first_node;
    opscope_site layer;
  };

  static std::vector<opscope_site>& open_layers() {
    static thread_local std::vector<opscope_site> open;
    return open;
  }

  void note(opscope_site layer) {
    const Change change{at::sequence_number::peek(), layer};
    const uint64_t thread = at::RecordFunction::currentThreadId();
    const std::lock_guard<std::mutex> lock(fork_safe_mutex<LayerHistory>());
    if (threads_.size() >= kMostThreads && threads_.count(thread) == 0) {
      const auto fewer = [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); };
      threads_.erase(std::min_element(threads_.begin(), threads_.end(), fewer));
    }
    std::deque<Change>& changes = threads_[thread];
    if (!changes.empty() && changes.back().first_node == change.first_node) changes.pop_back();
    if (changes.size() == kMostChanges) changes.pop_front();
    changes.push_back(change);
  }

  std::map<uint64_t, std::deque<Change>> threads_;
};

}  // namespace opscope::pytorch
