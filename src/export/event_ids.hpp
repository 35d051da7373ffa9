#pragma once

#include "analysis/origins.hpp"

namespace opscope {

// Whether a piece writes the event.
inline bool is_written(const Tables& tables, ScopeId id) {
  return !tables.scopes.flags[id].excluded && starts_here(tables, id);
}
inline bool is_written(const Tables& tables, TaskId id) {
  return tables.tasks.excluded[id] == 0 && starts_here(tables, id);
}
inline bool is_written(const Tables& tables, const StepRow& step) {
  return !step.excluded && tables.window.holds(step.start_ns);
}
template <typename Point>
bool is_written(const Tables& tables, const Point& point) {
  return !point.excluded && tables.window.holds(point.time_ns);
}

// Numbers for scopes and tasks that are unique in an export, and the same in every piece that knows the
// event. They fit a double. Most count up from the piece's first; one that another piece may name is a hash.
class EventIds {
 public:
  struct Firsts {
    int64_t scope = 0, task = 0;

    // Gives those of a piece, and moves on to the next's.
    Firsts take(const Tables& tables) {
      return {std::exchange(scope, scope + std::ssize(tables.scopes.start_ns)),
              std::exchange(task, task + std::ssize(tables.tasks.start_ns))};
    }
  };

  EventIds(const Tables& tables, Firsts firsts);

  int64_t operator()(ScopeId id) const {
    return !is_shared_.empty() && is_shared_[id] ? hash(id) : firsts_.scope + static_cast<int64_t>(id);
  }
  int64_t operator()(TaskId id) const;

 private:
  int64_t hash(ScopeId id) const;

  const Tables& tables_;
  Firsts firsts_;
  Column<ScopeId, uint8_t> is_shared_;
};

}  // namespace opscope
