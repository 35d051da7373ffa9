#pragma once

#include <span>
#include <vector>

#include "base/search.hpp"
#include "model/tables.hpp"

namespace opscope {

// A stretch of a thread's time in which no scope and no step begins or ends. It lasts until the next one.
struct Slice {
  int64_t start_ns;
  ScopeId scope;  // the innermost, or none
};

// One thread's slices. They cover all time, and the last only marks the end of the one before.
class Slices {
 public:
  using All = std::vector<Slice, BulkAllocator<Slice>>;

  explicit Slices(All slices) : slices_(std::move(slices)) {}

  size_t size() const { return slices_.size() - 1; }
  size_t at(int64_t time_ns) const;
  ScopeId scope(size_t place) const { return slices_[place].scope; }
  Interval time(size_t place) const { return {slices_[place].start_ns, slices_[place + 1].start_ns}; }

  // Calls visit(place, part) for each slice's part of the range.
  template <typename Visit>
  void for_each(Interval range, Visit visit) const {
    if (range.length_ns() <= 0) return;
    const Window window{range.start_ns, range.end_ns};
    for (size_t place = at(range.start_ns); slices_[place].start_ns < range.end_ns; ++place)
      visit(place, window.clip(time(place)));
  }

 private:
  All slices_;
  SearchHint hint_;
};

// They are right within the range.
Column<ThreadId, Slices> slice_threads(const Tables& tables, Interval range);

inline bool overlaps(const ScopeTable& scopes, ScopeId id, Interval range) {
  return scopes.start_ns[id] <= range.end_ns && scopes.end_ns[id] >= range.start_ns;
}

}  // namespace opscope
