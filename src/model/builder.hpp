#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// An id by which a task names its launch. A format may have several kinds of id, each in a `space` of its
// own.
struct LaunchKey {
  uint8_t space = 0;
  uint64_t id = 0;
};

// Throws if a table of so many rows would run out of ids.
void check_room(size_t rows);

// Collects one source's events, in any order, and makes Tables that keep the invariants of tables.hpp.
// Rows of the small tables go straight into tables(), with the ids that the add functions gave.
class TablesBuilder {
 public:
  enum class Nesting : uint8_t {
    by_time,   // a scope's parent is the innermost scope around it on its thread
    as_given,  // each row comes with its parent, after its parent
  };

  explicit TablesBuilder(std::string producer, Nesting nesting = Nesting::by_time);

  Tables& tables() { return tables_; }
  Quality& quality() { return tables_.quality; }
  StringId intern(std::string_view text) { return tables_.strings.intern(text); }

  // Each gives the same row for the same numbers.
  ProcessId process(int64_t pid);
  ThreadId thread(int64_t pid, int64_t tid);
  GeometryId geometry_row(const Geometry& geometry);

  // A row whose times are impossible is counted as skipped, and its id is `none`. An unfinished scope or step
  // needs no end. A task that starts and ends at 0 is untimed.
  ScopeId add_scope(ScopeRow row);
  TaskId add_task(const TaskRow& row);
  void add_step(StepRow row);
  // For tables that will become an outline, before their first step.
  void pack_steps() { packs_steps_ = true; }
  // In place of those that were taken out of the tables.
  void replace_steps(PackedRows<StepRow> steps);
  // For the task that was added last.
  void set_geometry(TaskId task, const Geometry& geometry) {
    tables_.task_geometries.push_back({task, geometry_row(geometry)});
  }

  // Takes back a scope that turned out to be lost. Its children go to its parent.
  void discard_scope(ScopeId scope) { discarded_.push_back(scope); }

  // finish() links each task to the scope offered under its key, by launch_of_task().
  // Of a task's several keys, the first that matches wins.
  // Both ignore an id of `none`.
  void offer_launch(LaunchKey key, ScopeId scope);
  void seek_launch(LaunchKey key, TaskId task);
  // Links what has been offered and sought so far, and forgets it. Tasks left unlinked may seek again.
  void link_launches();

  // Unfinished scopes and steps end at the last event, or at this time if it is later.
  void known_until(int64_t time_ns) { known_until_ns_ = time_ns; }

  // For events that have no rows here.
  void cover(Interval range) { covered_ = range; }

  // finish() adds this to every time, unless a time would then be impossible.
  void set_time_base(int64_t base_ns) { time_base_ns_ = base_ns; }

  // Scope ids change here. The tables' own links follow, and rows that name a missing scope or task go.
  Tables finish() &&;
  // For a piece of a trace whose extent is known, and whose tasks have their launches.
  Tables finish_piece(Interval extent) &&;

 private:
  // A LaunchKey with its row, in 16 bytes.
  template <typename Id>
  struct Keyed {
    uint64_t id;
    Id row;
    uint8_t space;
  };
  using Offer = Keyed<ScopeId>;
  using Request = Keyed<TaskId>;

  void measure_extent();
  void settle_usage();
  void add_time_base();

  Tables tables_;
  Nesting nesting_;
  bool packs_steps_ = false;
  int64_t known_until_ns_ = -kTimeLimitNs;
  std::optional<Interval> covered_;
  int64_t time_base_ns_ = 0;
  std::unordered_map<int64_t, ProcessId> processes_;
  std::map<std::pair<int64_t, int64_t>, ThreadId> threads_;
  std::map<std::array<uint32_t, 8>, GeometryId> geometries_;
  std::vector<Offer> offers_;
  std::vector<Request> requests_;
  std::vector<ScopeId> discarded_;
};

}  // namespace opscope
