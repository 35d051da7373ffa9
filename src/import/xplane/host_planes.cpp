#include "import/xplane/host_planes.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.hpp"
#include "import/chrome/device_api.hpp"
#include "import/text_match.hpp"
#include "import/xplane/hlo_text.hpp"

namespace opscope::xplane {
namespace {

// Real chains have three links, and real consumers nest two deep. The bounds stop cycles and long searches.
constexpr int kMaxHandOffs = 8;
constexpr int kMaxConsumerDepth = 16;

std::optional<Context> context_of(const Stats& stats, std::string_view type_name, std::string_view id_name) {
  const auto type = stats.integer(type_name);
  const auto id = stats.integer(id_name);
  if (!type || !id) return std::nullopt;
  return Context(*type, *id);
}

// TensorFlow names an operator's event "path/to/node:Type".
std::string_view tensorflow_op_type(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) return {};
  const std::string_view type = name.substr(colon + 1);
  const auto is_initial = [](char c) { return c == '_' || (c >= 'A' && c <= 'Z'); };
  const auto is_letter = [&](char c) {
    return is_initial(c) || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
  };
  const bool valid = !type.empty() && is_initial(type[0]) && std::all_of(type.begin(), type.end(), is_letter);
  return valid ? type : std::string_view();
}

ScopeKind kind_by_name(std::string_view name) {
  const std::string_view type = tensorflow_op_type(name);
  if (starts_with_any(name, {"IteratorGetNext", "Iterator::"}) || type.starts_with("IteratorGetNext")) {
    return ScopeKind::data;
  }
  if (starts_with_any(name, {"backend_compile", "trace_to_jaxpr", "lower_sharding_computation",
                             "lower_parallel_callable", "XlaCompile"}) ||
      name.ends_with("::Compile") || name.ends_with("::CompileAndLoad")) {
    return ScopeKind::compile;
  }
  if (starts_with_any(type, {"Collective", "Nccl", "Horovod"})) return ScopeKind::communication;
  return type.empty() ? ScopeKind::user : ScopeKind::op;
}

// The allocators of devices are named like "GPU_3_bfc"; a TPU's give their index instead.
int32_t device_of_allocator(const Stats& stats) {
  const std::vector<std::string_view> parts = split(stats.text("allocator_name"), '_');
  if (parts.size() > 1) return parse_integer<int32_t>(parts[1]).value_or(Allocation::kHost);
  return static_cast<int32_t>(stats.integer("index_on_host").value_or(Allocation::kHost));
}

}  // namespace

std::optional<Context> consumed_context(const Stats& stats) { return context_of(stats, "_ct", "_c"); }

const HostPlanes::Meaning& HostPlanes::meaning_of(const EventMetadata& metadata) {
  const auto [entry, added] = meanings_.try_emplace(&metadata);
  Meaning& meaning = entry->second;
  if (!added) return meaning;
  const std::string_view name = metadata.name;
  if (name.starts_with('$'))
    return meaning = {.name = builder_.intern(name.substr(1)), .kind = ScopeKind::python};
  meaning = {.name = builder_.intern(name), .kind = kind_by_name(name)};
  if (name == "MemoryAllocation") meaning.role = Role::allocation;
  if (name == "MemoryDeallocation") meaning.role = Role::release;
  if (name.starts_with("end: ")) meaning.role = Role::end_marker;
  if (name.ends_with("Buffer::Await")) meaning.role = Role::await;
  meaning.synchronizes = meaning.role == Role::await || contains(name, "BlockHostUntil") ||
                         (starts_with_any(name, {"cu", "hip"}) && chrome::blocks_for_device(name));
  if (meaning.synchronizes) meaning.kind = ScopeKind::runtime;
  return meaning;
}

void HostPlanes::add(const Plane& plane) {
  // The planes of one process, such as those of its API calls and its Python frames, share thread ids.
  Tables& tables = builder_.tables();
  const int64_t pid = plane.stats.integer("process_id").value_or(0);
  const ProcessId process = builder_.process(pid);
  tables.processes[process].host = builder_.intern(space_.host());
  for (const Line& line : plane.lines) {
    const ThreadId thread = builder_.thread(pid, line.id);
    tables.threads[thread].name = builder_.intern(line.name);
    add_line(plane, line, thread);
  }
}

void HostPlanes::add_line(const Plane& plane, const Line& line, ThreadId thread) {
  // A compiler's passes have names of every sort, and are known by where they run.
  const bool compiles_only = contains(line.name, "codegen");
  std::pair<int64_t, int64_t> compiling_ns{0, 0};
  int64_t last_start_ns = -kTimeLimitNs;
  space_.for_each_event(plane, line, [&](const Event& event) {
    const Meaning& meaning = meaning_of(*event.metadata);
    const int64_t previous_start_ns = std::exchange(last_start_ns, event.start_ns);
    if (meaning.role == Role::allocation || meaning.role == Role::release) {
      add_allocation(event, thread, meaning.role == Role::release);
      return;
    }
    if (const auto context = consumed_context(event.stats)) {
      const Consumer consumer{thread, event.start_ns, event.end_ns, *context};
      if (meaning.role == Role::end_marker || meaning.role == Role::await) {
        end_markers_.push_back({consumer, previous_start_ns});
        return;
      }
      if (event.end_ns > event.start_ns) consumers_.push_back(consumer);
    }
    ScopeRow row{event.start_ns, event.end_ns, meaning.name, meaning.kind, thread};
    row.flags.synchronizes = meaning.synchronizes;
    const bool in_compiler = row.start_ns >= compiling_ns.first && row.end_ns <= compiling_ns.second;
    if (row.kind == ScopeKind::compile && !in_compiler) compiling_ns = {row.start_ns, row.end_ns};
    if (row.kind == ScopeKind::user && (in_compiler || compiles_only)) row.kind = ScopeKind::compile;
    const ScopeId scope = add_scope(event, row);
    if (scope == ScopeId::none) return;
    if (const auto context = context_of(event.stats, "_pt", "_p")) producers_[*context] = scope;
    add_arguments(scope, event.stats);
  });
}

ScopeId HostPlanes::add_scope(const Event& event, ScopeRow row) {
  const Stats& stats = event.stats;
  const auto correlation = stats.integer("correlation_id");
  if (correlation) {
    row.kind = ScopeKind::runtime;
    row.flags.synchronizes = row.flags.synchronizes || contains(stats.text("memcpy_details"), "async:0");
  } else if (stats.has("hlo_op")) {
    row.kind = is_collective(event.metadata->name) ? ScopeKind::communication : ScopeKind::op;
  } else if (row.start_ns == row.end_ns) {
    builder_.tables().instants.push_back({row.start_ns, row.name, row.thread});
    return ScopeId::none;
  }
  if (row.kind == ScopeKind::op) row.shape = builder_.intern(parse_tensors(stats.text("shape")).shape);
  row.flags.asynchronous = stats.integer("_a").value_or(0) != 0;
  const auto step = stats.integer("step_num");
  row.flags.is_step = step.has_value();
  const ScopeId scope = builder_.add_scope(row);
  if (scope == ScopeId::none) return scope;
  if (step) builder_.add_step({row.start_ns, row.end_ns, *step, row.thread, row.name});
  if (correlation) builder_.offer_launch(correlation_key(*correlation), scope);
  if (correlation && contains_any(event.metadata->name, {"StreamWaitEvent", "StreamSynchronize"}))
    waiting_calls_[*correlation] = scope;
  if (row.kind == ScopeKind::communication) {
    const std::string_view name = event.metadata->name;
    const std::string_view type = tensorflow_op_type(name);
    builder_.tables().collectives.push_back(
        {.scope = scope, .name = builder_.intern(type.empty() ? name.substr(0, name.find('.')) : type)});
  }
  return scope;
}

void HostPlanes::add_arguments(ScopeId scope, const Stats& stats) {
  for (const Stat& stat : stats) {
    const bool internal = stat.name.starts_with('_') || stat.name == "correlation_id" || stat.name == "shape";
    if (internal || stat.type == Stat::Type::bytes || !std::isfinite(stat.real)) continue;
    const auto type = stat.type == Stat::Type::integer ? Argument::Type::integer
                      : stat.type == Stat::Type::real  ? Argument::Type::real
                                                       : Argument::Type::text;
    builder_.tables().arguments.push_back(
        {scope, builder_.intern(stat.name), type, builder_.intern(stat.text), stat.integer, stat.real});
  }
}

void HostPlanes::add_allocation(const Event& event, ThreadId thread, bool release) {
  const Stats& stats = event.stats;
  const int64_t bytes = std::max<int64_t>(
      stats.integer("allocation_bytes").value_or(stats.integer("requested_bytes").value_or(0)), 0);
  builder_.tables().allocations.push_back(
      {.time_ns = event.start_ns,
       .thread = thread,
       .device = device_of_allocator(stats),
       .address = static_cast<uint64_t>(stats.integer("addr").value_or(0)),
       .bytes = release ? -bytes : bytes,
       .allocated_bytes = stats.integer("bytes_allocated").value_or(kUnknown)});
}

// XLA's CPU operators and PjRt's waits are two short events: one where they begin and a marker where they
// end.
void HostPlanes::extend_to_end_markers() {
  ScopeTable& scopes = builder_.tables().scopes;
  for (const auto& [marker, previous_start_ns] : end_markers_) {
    const auto producer = producers_.find(marker.context);
    if (producer == producers_.end()) continue;
    const ScopeId scope = producer->second;
    if (marker.start_ns <= scopes.end_ns[scope] || marker.start_ns >= kTimeLimitNs) continue;
    const bool undisturbed =
        marker.thread == scopes.thread[scope] && previous_start_ns <= scopes.end_ns[scope];
    // An operator that ran to its end on its own thread is timed in full already.
    if (undisturbed && !scopes.flags[scope].synchronizes) continue;
    scopes.end_ns[scope] = marker.start_ns;
    scopes.flags[scope].asynchronous = !undisturbed;
  }
}

// A TPU's releases give only an address.
void HostPlanes::size_releases() {
  std::vector<Allocation>& allocations = builder_.tables().allocations;
  std::stable_sort(allocations.begin(), allocations.end(),
                   [](const Allocation& a, const Allocation& b) { return a.time_ns < b.time_ns; });
  std::map<std::pair<int32_t, uint64_t>, int64_t> held_bytes;
  for (Allocation& row : allocations) {
    int64_t& held = held_bytes[{row.device, row.address}];
    if (row.bytes == 0) row.bytes = -held;
    held = std::max<int64_t>(row.bytes, 0);
  }
}

void HostPlanes::finish() {
  extend_to_end_markers();
  size_releases();
  std::stable_sort(consumers_.begin(), consumers_.end(), [](const Consumer& a, const Consumer& b) {
    return std::tie(a.thread, a.start_ns) < std::tie(b.thread, b.start_ns);
  });
}

const HostPlanes::Consumer* HostPlanes::consumer_around(ScopeId scope) const {
  const ScopeRow row = builder_.tables().scopes.row(scope);
  auto at = std::partition_point(consumers_.begin(), consumers_.end(), [&](const Consumer& consumer) {
    return std::tie(consumer.thread, consumer.start_ns) <= std::tie(row.thread, row.start_ns);
  });
  for (int tried = 0; tried < kMaxConsumerDepth && at != consumers_.begin(); ++tried) {
    --at;
    if (at->thread == row.thread && at->end_ns >= row.end_ns) return &*at;
  }
  return nullptr;
}

ScopeId HostPlanes::waiting_call(int64_t correlation) const {
  const auto found = waiting_calls_.find(correlation);
  return found != waiting_calls_.end() ? found->second : ScopeId::none;
}

ScopeId HostPlanes::origin(Context context) const {
  ScopeId scope = ScopeId::none;
  for (int hand_offs = 0; hand_offs < kMaxHandOffs; ++hand_offs) {
    const auto producer = producers_.find(context);
    if (producer == producers_.end()) break;
    scope = producer->second;
    const Consumer* consumer = consumer_around(scope);
    if (consumer == nullptr) break;
    context = consumer->context;
  }
  return scope;
}

}  // namespace opscope::xplane
