#pragma once

#include <type_traits>

#include "model/tables.hpp"

// The small tables and their fields, for code that treats them all alike: joining, checking and storing.
// Stored traces depend on the names and on the order of the fields, so only append.
namespace opscope {

// Calls visit(name, the table of each of `tables`). A table comes after those that its rows name.
template <typename Visit, typename... AllTables>
void for_each_small_table(Visit visit, AllTables&... tables) {
  visit("processes", tables.processes...);
  visit("threads", tables.threads...);
  visit("devices", tables.devices...);
  visit("geometries", tables.geometries...);
  visit("origins", tables.origins...);
  visit("nodes", tables.nodes...);
  visit("steps", tables.steps...);
  visit("arguments", tables.arguments...);
  visit("task_counters", tables.task_counters...);
  visit("collectives", tables.collectives...);
  visit("backward_links", tables.backward_links...);
  visit("backward_layers", tables.backward_layers...);
  visit("groups", tables.groups...);
  visit("task_geometries", tables.task_geometries...);
  visit("task_origins", tables.task_origins...);
  visit("pending_launches", tables.pending_launches...);
  visit("rotated_times", tables.rotated_times...);
  visit("instants", tables.instants...);
  visit("counters", tables.counters...);
  visit("allocations", tables.allocations...);
  visit("submissions", tables.submissions...);
  visit("node_scopes", tables.node_scopes...);
  visit("node_tasks", tables.node_tasks...);
  visit("stages", tables.stages...);
  visit("data", tables.data...);
  visit("device_gaps", tables.device_gaps...);
  visit("frames", tables.frames...);
  visit("samples", tables.samples...);
  visit("usage", tables.usage...);
  visit("call_groups", tables.call_groups...);
  visit("collective_calls", tables.collective_calls...);
  visit("allocation_sites", tables.allocation_sites...);
  visit("allocator_states", tables.allocator_states...);
  visit("request_events", tables.request_events...);
}

// A field that is a moment, and not a length of time.
template <typename Value>
struct Moment {
  Value& ns;
};
template <typename Value>
Moment(Value&) -> Moment<Value>;

// A link that may be `none`. Any other must name a row.
template <typename Id>
struct MaybeLink {
  Id& id;
};
template <typename Id>
MaybeLink(Id&) -> MaybeLink<Id>;

// Calls `each` on a row's fields in turn. A selection's marks are not among them.
template <typename Row, typename Each>
void for_each_field(Row& row, Each&& each) {
  using Of = std::remove_const_t<Row>;
  const auto all = [&](auto&&... fields) { (each(fields), ...); };
  if constexpr (std::is_same_v<Of, Process>) {
    all(row.pid, row.name, row.host, row.role, row.state, row.code, row.paused, Moment{row.first_ns},
        Moment{row.last_ns});
  } else if constexpr (std::is_same_v<Of, Thread>) {
    all(row.process, row.tid, row.name);
  } else if constexpr (std::is_same_v<Of, Device>) {
    all(row.device, row.name);
  } else if constexpr (std::is_same_v<Of, Geometry>) {
    all(row.grid[0], row.grid[1], row.grid[2], row.block[0], row.block[1], row.block[2], row.registers,
        row.shared_bytes);
  } else if constexpr (std::is_same_v<Of, Origin>) {
    all(MaybeLink{row.parent}, row.name, row.shape, row.kind);
  } else if constexpr (std::is_same_v<Of, Node>) {
    all(row.graph, row.index, row.name, row.type, row.shape, row.outputs, row.layouts, row.output_layouts,
        row.block_count, row.forward_start, row.backward_end, row.is_collective);
  } else if constexpr (std::is_same_v<Of, StepRow>) {
    all(Moment{row.start_ns}, Moment{row.end_ns}, row.index, MaybeLink{row.thread}, row.label, row.warmup,
        row.unfinished, row.forward_start_ns, row.backward_end_ns, row.device_times, row.name, row.detailed,
        row.slow, row.bare, row.in_gap, row.keeps_tasks);
  } else if constexpr (std::is_same_v<Of, Argument>) {
    all(row.scope, row.key, row.type, row.text, row.integer, row.real);
  } else if constexpr (std::is_same_v<Of, TaskCounter>) {
    all(row.task, row.name, row.value);
  } else if constexpr (std::is_same_v<Of, Collective>) {
    all(MaybeLink{row.scope}, MaybeLink{row.task}, row.name, row.group, row.sequence, row.bytes,
        row.group_size, row.is_queued);
  } else if constexpr (std::is_same_v<Of, BackwardLink>) {
    all(row.forward, row.backward);
  } else if constexpr (std::is_same_v<Of, BackwardLayer>) {
    all(row.scope, row.layer);
  } else if constexpr (std::is_same_v<Of, GroupProgress>) {
    all(row.process, row.group, row.name, row.group_size, row.is_queued, row.entered, row.left,
        Moment{row.entered_ns});
  } else if constexpr (std::is_same_v<Of, TaskGeometry>) {
    all(row.task, row.geometry);
  } else if constexpr (std::is_same_v<Of, TaskOrigin>) {
    all(row.task, row.origin);
  } else if constexpr (std::is_same_v<Of, PendingLaunch>) {
    all(MaybeLink{row.scope}, row.thread, Moment{row.time_ns});
  } else if constexpr (std::is_same_v<Of, RotatedTime>) {
    all(row.process, Moment{row.start_ns}, Moment{row.end_ns});
  } else if constexpr (std::is_same_v<Of, DeviceGap>) {
    all(row.process, Moment{row.start_ns}, Moment{row.end_ns}, row.is_light, row.keeps_tasks);
  } else if constexpr (std::is_same_v<Of, Instant>) {
    all(Moment{row.time_ns}, row.name, MaybeLink{row.thread});
  } else if constexpr (std::is_same_v<Of, CounterSample>) {
    all(Moment{row.time_ns}, row.name, row.value);
  } else if constexpr (std::is_same_v<Of, Allocation>) {
    all(Moment{row.time_ns}, MaybeLink{row.thread}, row.device, row.address, row.bytes, row.allocated_bytes);
  } else if constexpr (std::is_same_v<Of, Submission>) {
    all(Moment{row.time_ns}, row.thread, row.task);
  } else if constexpr (std::is_same_v<Of, ScopeNode>) {
    all(row.scope, row.node);
  } else if constexpr (std::is_same_v<Of, TaskNode>) {
    all(row.task, row.node, row.begins_run);
  } else if constexpr (std::is_same_v<Of, StageRow>) {
    all(Moment{row.time_ns}, row.type, row.thread, row.name, row.flag, Moment{row.start_ns}, row.cost_ns);
  } else if constexpr (std::is_same_v<Of, StackFrame>) {
    all(MaybeLink{row.caller}, row.function, row.file, row.first_line, row.line, row.file_hash);
  } else if constexpr (std::is_same_v<Of, StackSample>) {
    all(Moment{row.time_ns}, row.process, row.tid, MaybeLink{row.frame}, row.duration_ns, row.cpu_ns,
        row.count, row.state, row.is_faulting);
  } else if constexpr (std::is_same_v<Of, Usage>) {
    all(Moment{row.time_ns}, row.process);
    for (auto& figure : row.figures) each(figure);
  } else if constexpr (std::is_same_v<Of, CallGroup>) {
    all(row.group, row.purpose, row.members, row.last_entered, row.last_finished, row.has_unlisted_transfers);
  } else if constexpr (std::is_same_v<Of, CollectiveCall>) {
    all(Moment{row.time_ns}, row.group, row.name, row.sequence, row.type, row.state, row.peer, row.inputs,
        row.element_type, row.elements, MaybeLink{row.frame}, row.timeout_ns);
  } else if constexpr (std::is_same_v<Of, AllocationSite>) {
    all(Moment{row.time_ns}, row.device, MaybeLink{row.frame}, row.is_earlier);
  } else if constexpr (std::is_same_v<Of, AllocatorState>) {
    all(Moment{row.time_ns}, row.device, row.type, row.is_timed, row.reserved_bytes, row.allocated_bytes,
        row.stranded_bytes, row.largest_free_bytes, row.segments, row.requested_bytes, row.device_free_bytes,
        MaybeLink{row.frame});
  } else if constexpr (std::is_same_v<Of, RequestEvent>) {
    all(Moment{row.time_ns}, row.thread, row.name, row.id, row.type, row.value, row.age_ns);
  } else {
    static_assert(std::is_same_v<Of, TaggedData>);
    all(Moment{row.time_ns}, row.device, row.tag, row.bytes);
  }
}

}  // namespace opscope
