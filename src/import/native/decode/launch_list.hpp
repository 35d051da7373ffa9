#pragma once

#include <optional>
#include <tuple>
#include <unordered_map>

#include "base/launch_rule.hpp"
#include "format/device_records.hpp"
#include "model/tables.hpp"

namespace opscope {

// Where and when on the host an extra was written.
struct HostPlace {
  uint32_t writer;
  ThreadId thread;
  ScopeId scope;  // the innermost
  int64_t time_ns;
};

// A recording's launches, for its tasks to find theirs.
class LaunchList {
 public:
  struct Launch {
    uint64_t id;
    int64_t time_ns;
    uint32_t backend;
    ScopeId scope;
    ThreadId thread;
    uint32_t node : 29;  // 1 + its place in nodes_, or 0
    bool begins_run : 1, has_task : 1, is_cancelled : 1;

    auto place() const { return std::tuple(backend, id, time_ns); }
  };

  void reserve(size_t count);
  void add(const format::LaunchRecord& record, const HostPlace& place) {
    if (last_writer_ != place.writer) [[unlikely]]
      change_writer(place.writer);
    if (!launches_.empty() &&
        (launches_.back().backend != record.backend || launches_.back().id >= record.id)) [[unlikely]]
      do_ids_rise_ = false;
    // Field by field: a whole one would be loaded before its parts are stored.
    Launch& launch = launches_.emplace_back();
    launch.id = record.id;
    launch.time_ns = place.time_ns;
    launch.backend = record.backend;
    launch.scope = place.scope;
    launch.thread = place.thread;
    launch.node = 0;
    launch.begins_run = launch.has_task = launch.is_cancelled = false;
    if (record.node) name_node(*record.node, record.begins_run);
  }
  // Takes back the writer's last.
  void cancel(uint32_t writer);

  // After the last add(), and before find().
  void sort();
  Launch* find(uint32_t backend, uint64_t id, int64_t start_ns) {
    if (Launch* const next = launches_.data() + next_;
        are_ids_distinct_ && next_ < launches_.size() && next->id == id && next->backend == backend)
        [[likely]] {
      ++next_;
      return id != 0 && launch_of_task(next, next + 1, start_ns, kMostLaunchSkewNs, &Launch::time_ns) == next
                 ? next
                 : nullptr;
    }
    return search(backend, id, start_ns);
  }
  // For a task with no times, after those that have them: it is of the first launch with its id that has
  // none.
  void answer(uint32_t backend, uint64_t id);
  format::NodeName node_of(const Launch& launch) const { return nodes_[launch.node - 1]; }

  // For a process that did not stop its devices. Earlier launches than `since_ns` may have their tasks in
  // blocks that are gone, and after a drop, so may any launch that a later one has overtaken.
  void add_pending(Tables& tables, int64_t since_ns, bool has_drops) const;

 private:
  void change_writer(uint32_t writer);
  void name_node(format::NodeName node, bool begins_run);
  Launch* search(uint32_t backend, uint64_t id, int64_t start_ns);

  std::vector<Launch, BulkAllocator<Launch>> launches_;
  std::vector<format::NodeName> nodes_;
  bool do_ids_rise_ = true, are_ids_distinct_ = true;
  size_t next_ = 0;  // after the one that was last looked for
  // Each writer's last launch, for a cancel. That of the last writer to launch is the last of all.
  std::unordered_map<uint32_t, size_t> last_launches_;
  std::optional<uint32_t> last_writer_;
};

}  // namespace opscope
