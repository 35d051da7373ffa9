#include "import/ascend/timeline.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "base/text.hpp"
#include "import/ascend/device_work.hpp"
#include "import/text_match.hpp"
#include "model/element_type.hpp"

namespace opscope::ascend {
namespace {

using chrome::Event;

// msprof packs a pid as 22 bits of process, 5 of layer and 5 of device. The layer is also its sort index.
constexpr int kPidShift = 10;
constexpr int kLayerShift = 5;
constexpr int64_t kFieldMask = 31;

// How far a collective's part may start from the task that it describes.
constexpr int64_t kPartSlackNs = 10;

std::optional<int64_t> connection_of(const Event& event) {
  const std::optional<int64_t> id = event.arg("connection_id").integer();
  return id && *id >= 0 && *id != UINT32_MAX ? id : std::nullopt;
}

}  // namespace

void AscendTimeline::begin_file(std::optional<int32_t> device) {
  earlier_events_.insert(file_events_.begin(), file_events_.end());
  file_events_.clear();
  file_device_ = device;
}

// The pid is left out, as msprof gives a layer one pid in its own file and another in the merged one.
bool AscendTimeline::is_repeat(const Event& event) {
  const int64_t numbers[] = {event.phase, event.start_ns, event.end_ns, number_of(event.tid),
                             file_device_.value_or(-1)};
  const uint64_t print =
      XXH3_64bits_withSeed(event.name.data(), event.name.size(), XXH3_64bits(numbers, sizeof numbers));
  if (earlier_events_.contains(print)) return true;
  file_events_.push_back(print);
  return false;
}

void AscendTimeline::on_event(const Event& event) {
  if (event.phase == 'M') {
    if (event.name == "process_sort_index")
      sort_indexes_[number_of(event.pid)] = event.arg("sort_index").integer().value_or(-1);
  } else if (has_repeats_ && is_repeat(event)) {
    return;
  }
  Timeline::on_event(event);
}

void AscendTimeline::on_range(const Event& event) {
  if (const auto meaning = torch_meaning(event.category, event.name)) {
    add_framework_scope(event, *meaning);
  } else if (event.category == "Iteration Time") {
    add_iteration(event);
  } else if (event.arg("task type") || event.arg("transport type")) {
    const int64_t stream = event.arg("stream id").integer().value_or(kUnknown);
    collective_parts_.emplace(stream, std::max(event.start_ns, -kTimeLimitNs));
  } else if (!event.arg("Iteration ID")) {
    add_slice(event);
  }
}

void AscendTimeline::on_flow(const Event& event) {
  links_.add_flow(event, {number_of(event.pid), number_of(event.tid), event.start_ns});
}

StringId AscendTimeline::shape_of(const Event& event) {
  const chrome::JsonValue sizes = event.arg("Input Dims");
  if (!sizes) return StringId::empty;
  return intern_shape(sizes.text(sizes_), event.arg("Input type").text(types_), builder());
}

ScopeId AscendTimeline::add_host_scope(ScopeRow row, HostMeaning meaning) {
  if (const std::optional<int64_t> step = step_index(builder().tables().strings[row.name])) {
    builder().add_step({.start_ns = row.start_ns,
                        .end_ns = row.end_ns,
                        .index = *step,
                        .thread = row.thread,
                        .unfinished = row.flags.unfinished,
                        .name = row.name});
    return ScopeId::none;
  }
  row.kind = meaning.kind;
  row.flags.synchronizes = meaning.synchronizes;
  return builder().add_scope(row);
}

void AscendTimeline::add_framework_scope(const Event& event, HostMeaning meaning) {
  // Garbage collection has a process of its own in the timeline.
  const int64_t pid = number_of(event.pid);
  if (!host_pid_ && event.category != "GC") host_pid_ = pid;
  const StringId shape = shape_of(event);
  const ScopeId scope =
      add_host_scope({.start_ns = event.start_ns,
                      .end_ns = event.end_ns,
                      .name = builder().intern(event.name),
                      .thread = builder().thread(host_pid_.value_or(pid), number_of(event.tid)),
                      .shape = shape,
                      .flags = {.unfinished = event.unfinished}},
                     meaning);
  if (scope == ScopeId::none || meaning.kind != ScopeKind::runtime) return;
  if (const auto correlation = event.arg("correlation_id").integer()) {
    if (event.category == "enqueue") links_.add_enqueue(*correlation, scope);
    if (event.category == "dequeue") links_.add_dequeue(*correlation, scope);
  }
}

void AscendTimeline::add_iteration(const Event& event) {
  const auto point = [&](std::string_view key) {
    const std::optional<int64_t> time_ns = event.arg(key).microseconds_as_ns();
    return time_ns && *time_ns >= event.start_ns && *time_ns <= event.end_ns ? time_ns : std::nullopt;
  };
  const auto index = event.arg("Iteration ID").integer().value_or(static_cast<int64_t>(iterations_.size()));
  iterations_.push_back({number_of(event.pid),
                         number_of(event.tid),
                         {.start_ns = event.start_ns,
                          .end_ns = event.end_ns,
                          .index = index,
                          .forward_start_ns = point("FP Start"),
                          .backward_end_ns = point("BP End")}});
}

void AscendTimeline::add_slice(const Event& event) {
  Slice slice{.start = {number_of(event.pid), number_of(event.tid), event.start_ns},
              .end_ns = event.end_ns,
              .connection = connection_of(event),
              .device = file_device_,
              .name = builder().intern(event.name),
              .shape = shape_of(event),
              .has_args = !event.args.empty(),
              .unfinished = event.unfinished};
  if (const chrome::JsonValue type = event.arg("Task Type")) {
    slice.has_task_type = true;
    slice.task_class = classify_task(type.bare(), event.name);
    slice.bytes = std::max(event.arg("size(B)").integer().value_or(kUnknown), kUnknown);
    if (const std::string_view direction = event.arg("operation").bare(); !direction.empty()) {
      slice.name = builder().intern(fmt::format("{} ({})", event.name, direction));
    }
  } else if (const auto count = event.arg("count").integer()) {
    slice.bytes = tensor_bytes(event.arg("data_type").bare(), std::span(&*count, 1));
  }
  slices_.push_back(slice);
}

AscendTimeline::Layer AscendTimeline::layer_of(int64_t pid) {
  const auto [entry, added] = layers_.try_emplace(pid);
  if (!added) return entry->second;
  const std::string_view name = process_name(pid);
  Layer& layer = entry->second = process_labels(pid).starts_with("NPU") ? Layer::derived : Layer::other_host;
  if (is_one_of(name, {"Ascend Hardware", "Task Scheduler"})) layer = Layer::hardware;
  if (is_one_of(name, {"HCCL", "Communication"})) layer = Layer::communication;
  if (is_one_of(name, {"CANN", "AscendCL", "GE", "Runtime"})) layer = Layer::cann;
  if (is_one_of(name, {"Overlap Analysis", "Scope Layer", "Step Trace", "AI CPU"})) layer = Layer::derived;
  if (name == "MindSpore") layer = Layer::mindspore;
  if (name == "CPU OP") layer = Layer::cpu_operators;
  return layer;
}

bool AscendTimeline::is_packed(int64_t pid) const {
  const auto sort_index = sort_indexes_.find(pid);
  return pid >> kPidShift > 0 && sort_index != sort_indexes_.end() &&
         sort_index->second == (pid >> kLayerShift & kFieldMask);
}

// Each layer has a pid of its own, but they are one process, whose calls nest across the layers.
ThreadId AscendTimeline::host_thread(int64_t pid, int64_t tid) {
  if (!host_pid_) host_pid_ = is_packed(pid) ? pid >> kPidShift : pid;
  return builder().thread(*host_pid_, tid);
}

int32_t AscendTimeline::device_of(const Slice& slice) {
  const int64_t pid = slice.start.pid;
  const std::string_view label = process_labels(pid);
  std::optional<int32_t> device =
      label.starts_with("NPU ") ? parse_integer<uint16_t>(label.substr(4)) : std::nullopt;
  if (!device) device = slice.device;
  if (!device && is_packed(pid)) device = pid & kFieldMask;
  if (device) named_device_ = std::min(*device, named_device_.value_or(*device));
  return device.value_or(named_device_.value_or(0));
}

void AscendTimeline::add_host_slices() {
  Tables& tables = builder().tables();
  for (const Slice& slice : slices_) {
    if (slice.has_task_type) continue;
    const Layer layer = layer_of(slice.start.pid);
    if (layer == Layer::hardware && !slice.has_args) builder().quality().skip("no-task-type");
    if (layer == Layer::hardware || layer == Layer::communication || layer == Layer::derived) continue;
    const std::string_view name = tables.strings[slice.name];
    const bool is_cann = layer == Layer::cann || (layer == Layer::other_host && slice.connection);
    const HostMeaning meaning = is_cann                         ? cann_meaning(name)
                                : layer == Layer::mindspore     ? mindspore_meaning(name)
                                : layer == Layer::cpu_operators ? HostMeaning{ScopeKind::op}
                                                                : HostMeaning{};
    const ScopeId scope = add_host_scope({.start_ns = slice.start.time_ns,
                                          .end_ns = slice.end_ns,
                                          .name = slice.name,
                                          .thread = host_thread(slice.start.pid, slice.start.tid),
                                          .shape = slice.shape,
                                          .flags = {.unfinished = slice.unfinished}},
                                         meaning);
    if (is_cann && slice.connection && scope != ScopeId::none) links_.add_call(*slice.connection, scope);
  }
}

TaskRow AscendTimeline::task_row(const Slice& slice) {
  return {.start_ns = slice.start.time_ns,
          .end_ns = slice.unfinished ? chrome::kNoTime : slice.end_ns,
          .name = slice.name,
          .task_class = slice.task_class.value_or(TaskClass::communication),
          .device = device_of(slice),
          .stream = slice.start.tid,
          .bytes = slice.bytes,
          .launch = links_.launch_of(slice.start, slice.connection),
          .submission = links_.submission_of(slice.start, slice.connection)};
}

void AscendTimeline::add_tasks() {
  // Where a file gives the device for the hardware only, the collectives follow it.
  const auto first =
      std::find_if(slices_.begin(), slices_.end(), [](const Slice& slice) { return slice.has_task_type; });
  if (first != slices_.end()) device_of(*first);

  std::vector<TaskRow> collectives;
  std::unordered_set<int64_t> collective_connections;
  for (const Slice& slice : slices_) {
    if (slice.has_task_type || layer_of(slice.start.pid) != Layer::communication ||
        thread_name(slice.start.pid, slice.start.tid).starts_with("Plane")) {
      continue;
    }
    TaskRow row = task_row(slice);
    // The tid is a lane of the viewer. It must not be taken for the stream of the same number.
    row.stream = ~slice.start.tid;
    if (add_collective(row, builder()) == TaskId::none) continue;
    collectives.push_back(row);
    if (slice.connection) collective_connections.insert(*slice.connection);
  }

  // The copies and reductions that make up a collective are listed as the hardware's tasks too.
  const CollectiveTimes collective_times(std::move(collectives));
  const auto is_part = [&](const Slice& slice, const TaskRow& row) {
    if (row.task_class == TaskClass::compute || !collective_times.overlaps(row)) return false;
    if (row.task_class == TaskClass::communication) return true;
    if (slice.connection && collective_connections.contains(*slice.connection)) return true;
    const auto part =
        collective_parts_.lower_bound({row.stream, std::max(row.start_ns, -kTimeLimitNs) - kPartSlackNs});
    return part != collective_parts_.end() && part->first == row.stream &&
           part->second - kPartSlackNs <= row.start_ns;
  };
  for (const Slice& slice : slices_) {
    if (!slice.task_class || process_name(slice.start.pid) == "AI CPU") continue;
    const TaskRow row = task_row(slice);
    if (!is_part(slice, row)) builder().add_task(row);
  }
}

// The device's own steps stand in where the host marked none. Each model counts its own.
void AscendTimeline::add_iterations() {
  if (!builder().tables().steps.empty()) return;
  const auto model_of = [&](const Iteration& iteration) {
    const std::string_view name = thread_name(iteration.pid, iteration.tid);
    const std::string_view model = name.substr(name.rfind(':') + 1);
    return model.substr(0, model.find(')'));
  };
  const bool several_models =
      std::any_of(iterations_.begin(), iterations_.end(),
                  [&](const Iteration& other) { return model_of(other) != model_of(iterations_.front()); });
  // Each device of a process marks the same steps.
  std::set<std::pair<StringId, int64_t>> seen;
  for (Iteration& iteration : iterations_) {
    StepRow& step = iteration.step;
    if (several_models) step.label = builder().intern(fmt::format("model {}", model_of(iteration)));
    if (seen.emplace(step.label, step.index).second) builder().add_step(step);
  }
}

void AscendTimeline::on_end() {
  add_host_slices();
  Tables& tables = builder().tables();
  links_.bind(tables.scopes, [this](const Point& point) { return host_thread(point.pid, point.tid); });
  add_tasks();
  tables.backward_links = links_.backward_links();
  add_iterations();
  for (const auto& [pid, layer] : layers_) {
    if (layer == Layer::mindspore || layer == Layer::cpu_operators) tables.producer = "MindSpore";
  }
  slices_ = {};
  links_ = Links();
  if (before_finish_) before_finish_();
  leave_out_point_to_point(tables);
}

}  // namespace opscope::ascend
