#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/dumps.hpp"
#include "model/event_columns.hpp"
#include "model/packed/packed_rows.hpp"
#include "model/quality.hpp"
#include "model/samples.hpp"
#include "model/strings.hpp"
#include "model/window.hpp"

// What every format becomes.
namespace opscope {

struct Process {
  // Only a main process's scopes count in the parts of a step.
  enum class Role : uint8_t { main, helper, launcher };

  int64_t pid = 0;
  StringId name{};
  StringId host{};
  Role role = Role::main;

  // Only opscope's own traces tell the rest.
  enum class State : uint8_t {
    unknown,
    running,
    frozen,     // it exists, and its heartbeat has stopped
    silent,     // its heartbeat has stopped, and whether it exists cannot be seen from here
    finished,   // it ended its recording in order
    exited,     // without its exit handlers; `code` is the status
    signalled,  // `code` is the signal
    vanished,   // it is gone, and nobody saw how
    copied      // it was running when this snapshot was taken
  };
  State state = State::unknown;
  int32_t code = 0;
  bool paused = false;
  int64_t first_ns = 0;  // the times between which it is known to have lived
  int64_t last_ns = 0;
};

struct Thread {
  ProcessId process{};
  int64_t tid = 0;
  StringId name{};
};

// A step as its host thread marked it, or as the device did where there is no thread.
struct StepRow {
  struct DeviceTimes {
    int64_t start_ns, end_ns;
  };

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
  std::optional<DeviceTimes>
      device_times;          // where markers on a stream timed it too; these are its bounds then
  StringId name{};           // of the event that a producer marks steps by, such as "ProfilerStep#7"
  bool detailed = false;     // light mode recorded its operators, which slowed it
  bool slow = false;         // it set off a capture
  bool bare = false;         // it cannot be split: its events were rotated away, or it is in a gap
  bool in_gap = false;       // a DeviceGap touches it, and its host's events are all there
  bool keeps_tasks = false;  // in light mode, its tasks are recorded whether or not it is detailed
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
  int32_t group_size = 0;  // 0 if unknown
  bool is_queued = false;  // its scope only queued it on a device, so without a task it has no times
};

// How far a process has come in a group's collectives, recorded or not.
struct GroupProgress {
  ProcessId process{};
  StringId group{};
  StringId name{};  // of the last that it entered
  int32_t group_size = 0;
  bool is_queued = false;  // as Collective's
  int64_t entered = kUnknown;
  int64_t left = kUnknown;
  int64_t entered_ns = 0;
};

// How a kernel was launched.
struct Geometry {
  std::array<uint32_t, 3> grid{}, block{};
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;
};

struct TaskGeometry {
  TaskId task{};
  GeometryId geometry{};
};

// A scope that was open when work was captured for replay. A parent's row comes before its children's.
struct Origin {
  OriginId parent = OriginId::none;
  StringId name{}, shape{};
  ScopeKind kind = ScopeKind::user;
};

struct TaskOrigin {
  TaskId task{};
  OriginId origin{};
};

// A launch whose tasks had not been reported when the process ended, or have not been yet.
struct PendingLaunch {
  ScopeId scope = ScopeId::none;
  ThreadId thread{};
  int64_t time_ns = 0;
};

// Backward work for the layer whose `module` scopes have this name.
struct BackwardLayer {
  ScopeId scope{};
  StringId layer{};
};

struct BackwardLink {
  ScopeId forward{};
  ScopeId backward{};
};

struct Instant {
  int64_t time_ns = 0;
  StringId name{};
  ThreadId thread = ThreadId::none;
  bool excluded = false;
};

struct CounterSample {
  int64_t time_ns = 0;
  StringId name{};
  double value = 0;
  bool excluded = false;
};

struct RequestEvent {
  enum class Type : uint8_t { begin, join, token, end };

  int64_t time_ns = 0;
  ThreadId thread{};
  StringId name{};  // of a begin
  uint64_t id = 0;  // within its process
  Type type = Type::begin;
  bool excluded = false;
  uint32_t value = 0;  // the prompt's tokens, more of them, the new tokens, or the outcome
  int64_t age_ns = 0;  // at a begin, the time since the request arrived
};

struct Allocation {
  static constexpr int32_t kHost = -1;

  int64_t time_ns = 0;
  ThreadId thread = ThreadId::none;
  int32_t device = kHost;
  uint64_t address = 0;
  int64_t bytes = 0;                   // negative for a release
  int64_t allocated_bytes = kUnknown;  // the allocator's total afterwards
  bool excluded = false;
};

struct Device {
  int32_t device = 0;
  StringId name{};
};

// An operator of a compiled graph.
struct Node {
  // Why it would be one of a step's two points. Of the nodes that ran in a step, the best reason wins.
  enum class Point : uint8_t { no, by_order, by_role, by_name };

  StringId graph{};
  uint32_t index = 0;
  StringId name{}, type{};
  StringId shape{}, outputs{};  // its tensors, as ShapeText writes them
  StringId layouts{}, output_layouts{};
  uint32_t block_count = 0;
  Point forward_start = Point::no;
  Point backward_end = Point::no;
  bool is_collective = false;
};

struct ScopeNode {
  ScopeId scope{};
  NodeId node{};
};

// A node's are in the order of their starts.
struct TaskNode {
  TaskId task{};
  NodeId node{};
  bool begins_run = false;  // a run of a node may be several tasks
};

// What an eager runtime measured. A thread's are in the order in which it recorded them.
struct StageRow {
  enum class Type : uint8_t { point, cost, launch_time, launch_cost, reset };

  int64_t time_ns = 0;  // when it was recorded
  Type type = Type::point;
  bool excluded = false;
  ThreadId thread{};
  StringId name{}, flag{};
  int64_t start_ns = 0;  // of a point or a launch time
  int64_t cost_ns = 0;
};

// Bytes that a back end reported.
struct TaggedData {
  int64_t time_ns = 0;
  int32_t device = 0;
  StringId tag{};
  std::string bytes;
  bool excluded = false;
};

// Tells the files of one process from another's, where they may state no rank.
struct Worker {
  std::string identity;
  std::string file;      // for messages
  uint64_t content = 0;  // the same in a copy of the file
};

// A time of which flight mode has let a process's events go.
struct RotatedTime {
  ProcessId process;
  int64_t start_ns, end_ns;
};

// A time in which a process's devices worked on, and their tasks could not be recorded.
struct DeviceGap {
  ProcessId process;
  int64_t start_ns, end_ns;
  bool is_light = false;     // the recorder chose to leave operators out, as there were no steps
  bool keeps_tasks = false;  // and only those
};

// A window in which an outline can be read.
struct Stretch {
  Window window;
  int64_t reach_ns = INT64_MAX;  // by when all that starts in it, or is launched in it, has ended
  uint64_t events = 0;           // before the windows are planned
  size_t first_step = 0;         // no earlier step touches it
  bool excluded = false;         // no selected event starts in it or lasts into it
};

struct StepCensus;

// The events of one file or recording, or, once joined, of one rank.
//
// Tables too large to hold are an outline: all but the events, which `load` reads a piece at a time. A piece
// has every event that touches its window, with true times and links, and some others as context. It counts
// those that start in its window, and the time that lies in it, so the answers of the pieces add up.
struct Tables {
  std::optional<int32_t> rank;   // nothing where the source does not say
  int32_t world_size = 0;        // how many ranks its job has; 0 where the source does not say
  size_t ranks_read = 1;         // of its job, once a selection is made; a worker may have fewer
  std::string producer;          // what wrote the trace, such as "opscope" or "PyTorch (Kineto)"
  std::optional<Worker> worker;  // without one, a source that has no rank belongs to rank 0
  Quality quality;
  StringPool strings;
  KindNames kinds;  // once joined, the same in all ranks

  Column<ProcessId, Process> processes;
  Column<ThreadId, Thread> threads;
  std::vector<Device> devices;
  ScopeTable scopes;
  TaskTable tasks;
  std::vector<StepRow> steps;  // in the order of their starts; an outline has `packed_steps` instead
  std::vector<Argument> arguments;
  std::vector<TaskCounter> task_counters;
  std::vector<Collective> collectives;
  std::vector<BackwardLink> backward_links;
  std::vector<BackwardLayer> backward_layers;
  std::vector<GroupProgress> groups;
  Column<GeometryId, Geometry> geometries;
  std::vector<TaskGeometry> task_geometries;  // by task
  Column<OriginId, Origin> origins;
  std::vector<TaskOrigin> task_origins;  // by task
  std::vector<PendingLaunch> pending_launches;
  std::vector<RotatedTime> rotated_times;
  std::vector<DeviceGap> device_gaps;  // an outline and each piece have them all
  std::vector<Instant> instants;
  std::vector<CounterSample> counters;
  std::vector<Allocation> allocations;
  std::vector<Submission> submissions;  // by task
  Column<NodeId, Node> nodes;
  std::vector<ScopeNode> node_scopes;
  std::vector<TaskNode> node_tasks;
  std::vector<StageRow> stages;
  std::vector<TaggedData> data;
  Column<FrameId, StackFrame> frames;
  std::vector<StackSample> samples;  // a thread's are in the order of their times
  std::vector<Usage> usage;          // and so are a process's
  std::vector<CallGroup> call_groups;
  std::vector<CollectiveCall> collective_calls;
  std::vector<AllocationSite> allocation_sites;
  std::vector<AllocatorState> allocator_states;
  std::vector<RequestEvent> request_events;

  // The first and last time of any event. Both are 0 where there is none.
  int64_t start_ns = 0;
  int64_t end_ns = 0;

  Window window;                       // of a piece
  int64_t whole_until_ns = INT64_MAX;  // up to when its context has all scopes
  bool has_other_tasks = false;        // the rank has tasks that are not in these tables
  std::vector<Stretch> stretches;      // of an outline, in order
  PackedRows<StepRow> packed_steps;
  std::shared_ptr<const StepCensus> census;                   // of those
  std::function<Tables(const Tables& outline, Window)> load;  // any thread may call it

  bool is_outline() const { return load != nullptr; }
  bool has_device() const { return has_other_tasks || tasks.size() > 0; }
};

// How much is selected of all a job's ranks, of which a worker may have only some.
struct JobLength {
  uint64_t ranks = 0, steps = 0;
  uint64_t whole_steps = 0;  // that have their events
  uint64_t collectives = 0;  // in those, about
  // A part that all ranks can load and that stands for the run, where that is too long to load whole.
  std::optional<Interval> stretch;
};

struct Trace {
  std::vector<Tables> ranks;  // ascending, each with its rank set
  Quality quality;            // of all the ranks, and of files that gave no tables
  JobLength length;           // once a selection is made
};

}  // namespace opscope
