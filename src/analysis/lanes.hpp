#pragma once

#include <queue>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// Gives each range the lowest lane in which it overlaps no other. Ranges come in the order of their starts.
class Lanes {
 public:
  uint32_t place(Interval range) {
    for (; !busy_.empty() && busy_.top().first <= range.start_ns; busy_.pop()) free_.push(busy_.top().second);
    uint32_t lane = count_;
    if (free_.empty()) {
      ++count_;
    } else {
      lane = free_.top();
      free_.pop();
    }
    busy_.emplace(range.end_ns, lane);
    return lane;
  }

  uint32_t count() const { return count_; }

 private:
  template <typename Value>
  using LeastFirst = std::priority_queue<Value, std::vector<Value>, std::greater<>>;

  LeastFirst<std::pair<int64_t, uint32_t>> busy_;
  LeastFirst<uint32_t> free_;
  uint32_t count_ = 0;
};

// The scopes of one thread that enclose the present one by their times, as a timeline draws them. A
// producer's rounding can make a scope stick out of its parent, and such a one needs a lane of its own.
class DrawnStack {
 public:
  // Calls leave(scope) for each that has ended before `scope`. Gives whether `scope` fits into the rest.
  template <typename Leave>
  bool enter(const ScopeTable& scopes, ScopeId scope, Leave leave) {
    if (scopes.flags[scope].asynchronous) return false;
    const auto has_ended = [&](ScopeId open) {
      return scopes.thread[open] != scopes.thread[scope] ||
             (scopes.end_ns[open] <= scopes.start_ns[scope] &&
              (open != scopes.parent[scope] || scopes.end_ns[open] < scopes.end_ns[scope]));
    };
    for (; !open_.empty() && has_ended(open_.back()); open_.pop_back()) leave(open_.back());
    if (!open_.empty() && scopes.end_ns[scope] > scopes.end_ns[open_.back()]) return false;
    open_.push_back(scope);
    return true;
  }

  template <typename Leave>
  void leave_all(Leave leave) {
    for (; !open_.empty(); open_.pop_back()) leave(open_.back());
  }

  size_t depth() const { return open_.size(); }

 private:
  std::vector<ScopeId> open_;
};

}  // namespace opscope
