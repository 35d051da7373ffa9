#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>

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
    add_all(std::span(&record, 1), place.writer, place.thread,
            [&](const auto& only, auto add) { add(only, place.scope, place.time_ns); });
  }
  // For each, read(it, add) calls add(its record, its scope, its time).
  template <typename Given, typename Read>
  void add_all(std::span<Given> all, uint32_t writer, ThreadId thread, Read read) {
    if (all.empty()) return;
    if (last_writer_ != writer) change_writer(writer);
    const size_t before = launches_.size();
    launches_.resize(before + all.size());
    Launch* launch = launches_.data() + before;
    uint64_t last_id = before > 0 ? launch[-1].id : 0;
    const auto add = [&](const format::LaunchRecord& record, ScopeId scope, int64_t time_ns) {
      if (std::exchange(last_id, record.id) >= record.id || record.backend != first_backend_) [[unlikely]]
        take_break(*launch, record.backend);
      // Field by field: a whole one would be cleared first.
      launch->id = record.id;
      launch->time_ns = time_ns;
      launch->backend = record.backend;
      launch->scope = scope;
      launch->thread = thread;
      launch->node = 0;
      launch->begins_run = launch->has_task = launch->is_cancelled = false;
      if (record.node) [[unlikely]]
        name_node(*launch, *record.node, record.begins_run);
      ++launch;
    };
    for (const Given& given : all) read(given, add);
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
      return id != 0 && may_be_launch(next->time_ns, start_ns, kMostLaunchSkewNs) ? next : nullptr;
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
  // Its back end is not the first's, or its id is not above the last.
  void take_break(const Launch& launch, uint32_t backend) {
    if (&launch == launches_.data()) first_backend_ = backend;
    do_ids_rise_ = &launch == launches_.data();
  }
  void name_node(Launch& launch, format::NodeName node, bool begins_run);
  Launch* search(uint32_t backend, uint64_t id, int64_t start_ns);

  std::vector<Launch, BulkAllocator<Launch>> launches_;
  std::vector<format::NodeName> nodes_;
  uint32_t first_backend_ = 0;
  bool do_ids_rise_ = true, are_ids_distinct_ = true;
  size_t next_ = 0;  // after the one that was last looked for
  // Each writer's last launch, for a cancel. That of the last writer to launch is the last of all.
  std::unordered_map<uint32_t, size_t> last_launches_;
  std::optional<uint32_t> last_writer_;
};

}  // namespace opscope
