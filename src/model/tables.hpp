#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/kind.hpp"
#include "model/column.hpp"
#include "model/quality.hpp"
#include "model/strings.hpp"

// What every format becomes. Scopes and tasks, which come by the million, are stored as columns.
namespace opscope {

// Every time in the tables lies strictly between -kTimeLimitNs and kTimeLimitNs, so differences cannot
// overflow.
inline constexpr int64_t kTimeLimitNs = int64_t{1} << 62;
inline constexpr int64_t kUnknown = -1;  // for counts and sequence numbers

struct Process {
  // Only a main process's scopes count in the parts of a step.
  enum class Role : uint8_t { main, helper, launcher };

  int64_t pid = 0;
  StringId name{};
  StringId host{};
  Role role = Role::main;
};

struct Thread {
  ProcessId process{};
  int64_t tid = 0;
  StringId name{};
};

struct ScopeFlags {
  bool asynchronous : 1 = false;  // it has no parent and no children
  bool unfinished : 1 = false;    // its end is the last time that its recording knows of
  bool synchronizes : 1 = false;  // a runtime call that blocks until the device catches up
  bool is_step : 1 = false;       // it became a step, and is not host work
  bool excluded : 1 = false;      // it is outside the steps or times that were asked for
};

struct ScopeRow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StringId name{};
  ScopeKind kind = ScopeKind::user;
  ThreadId thread{};
  StringId shape{};  // its input tensors, as ShapeText writes them
  ScopeId parent = ScopeId::none;
  ScopeFlags flags{};
};

// A parent's row comes before its children's, and a thread's nested scopes are in the order of their starts.
struct ScopeTable {
  Column<ScopeId, int64_t> start_ns, end_ns;
  Column<ScopeId, StringId> name, shape;
  Column<ScopeId, ScopeKind> kind;
  Column<ScopeId, ThreadId> thread;
  Column<ScopeId, ScopeId> parent;
  Column<ScopeId, ScopeFlags> flags;

  size_t size() const { return start_ns.size(); }
  IdRange<ScopeId> ids() const { return start_ns.ids(); }
  int64_t duration_ns(ScopeId id) const { return end_ns[id] - start_ns[id]; }

  ScopeId add(const ScopeRow& row) {
    end_ns.push_back(row.end_ns);
    name.push_back(row.name);
    shape.push_back(row.shape);
    kind.push_back(row.kind);
    thread.push_back(row.thread);
    parent.push_back(row.parent);
    flags.push_back(row.flags);
    return start_ns.add(row.start_ns);
  }

  ScopeRow row(ScopeId id) const {
    return {start_ns[id], end_ns[id], name[id], kind[id], thread[id], shape[id], parent[id], flags[id]};
  }

  template <typename Visit>
  void for_each_column(Visit visit) {
    visit(start_ns), visit(end_ns), visit(name), visit(shape);
    visit(kind), visit(thread), visit(parent), visit(flags);
  }
};

enum class TaskClass : uint8_t { compute, communication, memory };

struct TaskRow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StringId name{};
  TaskClass task_class = TaskClass::compute;
  int32_t device = 0;
  int64_t stream = 0;
  StringId shape{};
  int64_t bytes = kUnknown;  // what a copy, fill or collective moved
  ScopeId launch = ScopeId::none;
};

struct TaskTable {
  Column<TaskId, int64_t> start_ns, end_ns, stream, bytes;
  Column<TaskId, StringId> name, shape;
  Column<TaskId, TaskClass> task_class;
  Column<TaskId, int32_t> device;
  Column<TaskId, ScopeId> launch;
  Column<TaskId, uint8_t> excluded;  // as ScopeFlags::excluded

  size_t size() const { return start_ns.size(); }
  IdRange<TaskId> ids() const { return start_ns.ids(); }
  int64_t duration_ns(TaskId id) const { return end_ns[id] - start_ns[id]; }

  TaskId add(const TaskRow& row) {
    end_ns.push_back(row.end_ns);
    stream.push_back(row.stream);
    bytes.push_back(row.bytes);
    name.push_back(row.name);
    shape.push_back(row.shape);
    task_class.push_back(row.task_class);
    device.push_back(row.device);
    launch.push_back(row.launch);
    excluded.push_back(0);
    return start_ns.add(row.start_ns);
  }

  TaskRow row(TaskId id) const {
    return {start_ns[id], end_ns[id], name[id],  task_class[id], device[id],
            stream[id],   shape[id],  bytes[id], launch[id]};
  }
};

// A step as its host thread marked it, or as the device did where there is no thread.
struct StepRow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t index = 0;
  ThreadId thread = ThreadId::none;
  StringId label{};
  bool warmup = false;
  bool unfinished = false;
  bool excluded = false;
  std::optional<int64_t> forward_start_ns;
  std::optional<int64_t> backward_end_ns;
};

// A scope's typed argument, other than a tensor.
struct Argument {
  enum class Type : uint8_t { integer, real, text };

  ScopeId scope{};
  StringId key{};
  Type type = Type::integer;
  StringId text{};
  int64_t integer = 0;
  double real = 0;
};

// One hardware counter's finite value for one task.
struct TaskCounter {
  TaskId task{};
  StringId name{};
  double value = 0;
};

// One rank's part in a collective. It has a scope, a task or both.
struct Collective {
  ScopeId scope = ScopeId::none;
  TaskId task = TaskId::none;
  StringId name{};
  StringId group{};
  int64_t sequence = kUnknown;
  int64_t bytes = kUnknown;
};

struct BackwardLink {
  ScopeId forward{};
  ScopeId backward{};
};

struct Instant {
  int64_t time_ns = 0;
  StringId name{};
  ThreadId thread = ThreadId::none;
};

struct CounterSample {
  int64_t time_ns = 0;
  StringId name{};
  double value = 0;
};

struct Allocation {
  static constexpr int32_t kHost = -1;

  int64_t time_ns = 0;
  ThreadId thread = ThreadId::none;
  int32_t device = kHost;
  uint64_t address = 0;
  int64_t bytes = 0;                   // negative for a release
  int64_t allocated_bytes = kUnknown;  // the allocator's total afterwards
};

struct Device {
  int32_t device = 0;
  StringId name{};
};

// Tells the files of one process from another's, where they may state no rank.
struct Worker {
  std::string identity;
  std::string file;  // for messages
};

// The events of one file or recording, or, once joined, of one rank.
struct Tables {
  std::optional<int32_t> rank;   // nothing where the source does not say
  std::string producer;          // what wrote the trace, such as "opscope" or "PyTorch (Kineto)"
  std::optional<Worker> worker;  // without one, a source that has no rank belongs to rank 0
  Quality quality;
  StringPool strings;

  Column<ProcessId, Process> processes;
  Column<ThreadId, Thread> threads;
  std::vector<Device> devices;
  ScopeTable scopes;
  TaskTable tasks;
  std::vector<StepRow> steps;  // in the order of their starts
  std::vector<Argument> arguments;
  std::vector<TaskCounter> task_counters;
  std::vector<Collective> collectives;
  std::vector<BackwardLink> backward_links;
  std::vector<Instant> instants;
  std::vector<CounterSample> counters;
  std::vector<Allocation> allocations;

  // The first and last time of any event. Both are 0 where there is none.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

struct Trace {
  std::vector<Tables> ranks;  // ascending, each with its rank set
  Quality quality;            // of all the ranks, and of files that gave no tables
};

}  // namespace opscope
