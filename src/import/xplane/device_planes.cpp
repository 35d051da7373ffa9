#include "import/xplane/device_planes.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "import/xplane/hlo_text.hpp"
#include "model/task_class.hpp"
#include "model/wait_keys.hpp"

namespace opscope::xplane {
namespace {

// The number after `key` in a text such as "kind:pageable size:4096 async:1".
int64_t detail(std::string_view details, std::string_view key) {
  for (const std::string_view part : split(details, ' ')) {
    if (!part.starts_with(key)) continue;
    const int64_t value = parse_integer(part.substr(key.size())).value_or(0);
    if (value > 0) return value;
  }
  return kUnknown;
}

// Allocations and waits lie on the streams' lines too.
bool is_gpu_task(const Event& event) {
  if (event.stats.has("kernel_details")) return true;
  for (const char* stat : {"memalloc_details", "MemFree_details", "MemoryResidency_details"}) {
    if (event.stats.has(stat)) return false;
  }
  return !event.metadata->name.ends_with("StreamWaitEvent") && !event.metadata->name.ends_with("Synchronize");
}

// The line of a wait is the stream that waits, and that of a synchronisation the one that is waited for. The
// trace does not say which event a stream waits for.
void state_wait(const Event& event, int64_t stream, const HostPlanes& host, TablesBuilder& builder) {
  const ScopeId call = host.waiting_call(event.stats.integer("correlation_id").value_or(-1));
  if (call == ScopeId::none) return;
  const bool is_waiting = event.metadata->name.ends_with("StreamWaitEvent");
  builder.tables().arguments.push_back(
      {.scope = call,
       .key = builder.intern(is_waiting ? kWaitingStreamKey : kAwaitedStreamKey),
       .integer = stream});
}

void add_counter(TaskId task, const Stats& stats, std::string_view name, TablesBuilder& builder) {
  // The profiler writes 0 for a figure that it has not got.
  const double value = stats.number(name).value_or(0);
  if (value > 0) builder.tables().task_counters.push_back({task, builder.intern(name), value});
}

// What an HLO instruction's text says, worked out once for each instruction.
struct TpuOperator {
  enum class Role : uint8_t { task, container, start, done };

  Role role = Role::task;
  TaskRow row;
  StringId opcode{};
  StringId transfer{};  // the name of the instruction that starts it, where it is one of a pair
};

TpuOperator describe_tpu_operator(const EventMetadata& metadata, TablesBuilder& builder) {
  const Instruction instruction = parse_instruction(metadata.name);
  const Tensors inputs = parse_tensors(instruction.operands);
  std::string_view opcode = instruction.opcode;
  TpuOperator op{.row = {.name = builder.intern(instruction.name), .shape = builder.intern(inputs.shape)}};
  if (opcode == "while" || opcode == "conditional" || opcode == "call") {
    op.role = TpuOperator::Role::container;
  } else if (opcode.ends_with("-start")) {
    op.role = TpuOperator::Role::start;
    op.transfer = op.row.name;
    opcode.remove_suffix(6);
  } else if (opcode.ends_with("-done")) {
    op.role = TpuOperator::Role::done;
    op.transfer = builder.intern(instruction.operands.substr(instruction.operands.rfind('%') + 1));
    opcode.remove_suffix(5);
  }
  op.opcode = builder.intern(opcode);
  if (is_collective(opcode) || is_collective(metadata.stats.text("hlo_category")) ||
      instruction.name.starts_with("async-collective") || opcode == "send" || opcode == "recv") {
    op.row.task_class = TaskClass::communication;
  } else if (opcode == "copy" || opcode == "infeed" || opcode == "outfeed" ||
             op.role != TpuOperator::Role::task) {
    op.row.task_class = TaskClass::memory;
  }
  if (op.row.task_class != TaskClass::compute && op.role != TpuOperator::Role::done)
    op.row.bytes = inputs.bytes;
  return op;
}

// The runs of compiled programs on one core. Only a run, and not its operators, names what launched it.
class ProgramRuns {
 public:
  ProgramRuns(Space& space, const Plane& plane, const HostPlanes& host) {
    for (const Line& line : plane.lines) {
      if (line.name != "XLA Modules" && line.name != "Sparse Core Modules") continue;
      space.for_each_event(plane, line, [&](const Event& event) {
        const auto context = consumed_context(event.stats);
        if (context) runs_.push_back({event.start_ns, event.end_ns, host.origin(*context)});
      });
    }
    std::sort(runs_.begin(), runs_.end(), [](const Run& a, const Run& b) { return a.start_ns < b.start_ns; });
  }

  ScopeId launch_at(int64_t time_ns) const {
    const auto after = std::partition_point(runs_.begin(), runs_.end(),
                                            [&](const Run& run) { return run.start_ns <= time_ns; });
    return after != runs_.begin() && time_ns <= after[-1].end_ns ? after[-1].launch : ScopeId::none;
  }

 private:
  struct Run {
    int64_t start_ns;
    int64_t end_ns;
    ScopeId launch;
  };

  std::vector<Run> runs_;
};

}  // namespace

void add_gpu_plane(Space& space, const Plane& plane, int32_t device, const HostPlanes& host,
                   TablesBuilder& builder) {
  std::unordered_map<const EventMetadata*, TaskRow> kernels;
  for (const Line& line : plane.lines) {
    if (!line.name.starts_with("Stream #")) continue;
    // A stream's name lists the kinds of work on it, which is all that is left where events' names are lost.
    const bool only_memory = matches_glob("*(Mem*)", line.name) && !matches_glob("*Compute*", line.name) &&
                             !matches_glob("*Kernel*", line.name);
    space.for_each_event(plane, line, [&](const Event& event) {
      if (!is_gpu_task(event)) return state_wait(event, line.id, host, builder);
      const auto [kernel, added] = kernels.try_emplace(event.metadata);
      const std::string_view name = event.metadata->name;
      if (added) kernel->second = {.name = builder.intern(name), .task_class = classify_kernel(name)};
      TaskRow row{event.start_ns, event.end_ns, kernel->second.name, kernel->second.task_class,
                  device,         line.id};
      const Stats& stats = event.stats;
      if (only_memory || stats.has("memcpy_details") || stats.has("Memset_details")) {
        row.task_class = TaskClass::memory;
        row.bytes = std::max(detail(stats.text("memcpy_details"), "size:"),
                             detail(stats.text("Memset_details"), "num_bytes:"));
      }
      const TaskId task = builder.add_task(row);
      if (const auto id = stats.integer("correlation_id")) builder.seek_launch(correlation_key(*id), task);
      add_counter(task, stats, "theoretical_occupancy_pct", builder);
      if (row.task_class == TaskClass::communication) {
        builder.tables().collectives.push_back({.task = task, .name = row.name});
      }
    });
  }
}

void add_tpu_plane(Space& space, const Plane& plane, int32_t device, const HostPlanes& host,
                   TablesBuilder& builder) {
  const ProgramRuns runs(space, plane, host);
  Tables& tables = builder.tables();
  std::unordered_map<const EventMetadata*, TpuOperator> operators;
  std::unordered_map<StringId, TaskId> transfers;
  for (const Line& line : plane.lines) {
    if (line.name != "XLA Ops" && line.name != "Sparse Core Ops") continue;
    space.for_each_event(plane, line, [&](const Event& event) {
      const auto [entry, added] = operators.try_emplace(event.metadata);
      if (added) entry->second = describe_tpu_operator(*event.metadata, builder);
      const TpuOperator& op = entry->second;
      if (op.role == TpuOperator::Role::container) return;
      // A transfer lasts from its start to the end of the wait for it. The profiler's own line of these
      // spans, "Async XLA Ops", is filled for only one core.
      if (op.role == TpuOperator::Role::done) {
        const auto started = transfers.extract(op.transfer);
        if (started && event.end_ns < kTimeLimitNs) {
          int64_t& end_ns = tables.tasks.end_ns[started.mapped()];
          end_ns = std::max(end_ns, event.end_ns);
          return;
        }
      }
      TaskRow row = op.row;
      row.start_ns = event.start_ns;
      row.end_ns = event.end_ns;
      row.device = device;
      row.stream = plane.id;  // a chip has a plane for each core
      row.launch = runs.launch_at(event.start_ns);
      const TaskId task = builder.add_task(row);
      if (task == TaskId::none) return;
      if (op.role == TpuOperator::Role::start) transfers[op.transfer] = task;
      for (const char* name : {"flops", "bytes_accessed"})
        add_counter(task, event.metadata->stats, name, builder);
      if (row.task_class == TaskClass::communication) {
        tables.collectives.push_back({.task = task, .name = op.opcode, .bytes = row.bytes});
      }
    });
  }
}

void add_device_steps(Space& space, const Plane& plane, TablesBuilder& builder) {
  int64_t count = 0;
  for (const Line& line : plane.lines) {
    if (line.name != "Steps") continue;
    space.for_each_event(plane, line, [&](const Event& event) {
      const std::string_view name = event.metadata->name;
      const int64_t index = parse_integer(name.substr(name.rfind(' ') + 1)).value_or(count);
      builder.add_step({event.start_ns, event.end_ns, index});
      ++count;
    });
  }
}

}  // namespace opscope::xplane
