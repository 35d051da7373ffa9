#include "import/ascend/display_timeline.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "import/ascend/device_work.hpp"
#include "model/task_class.hpp"

namespace opscope::ascend {
namespace {

// Any lower pid is a device's number.
constexpr int64_t kAiCpuPid = 9000;
constexpr int64_t kCommunicationPid = 10000;
constexpr int64_t kHostPid = 11000;
constexpr int64_t kOverlapPid = 12000;

constexpr int64_t kStepsTid = 100000;
constexpr int64_t kScopeNameTid = 100001;
constexpr int64_t kGpuOperatorsTid = 100002;
constexpr int64_t kHostOperatorsTid = 100003;

// The AllReduce of "Default/grads/AllReduce-op12".
std::string_view operator_type(std::string_view name) {
  const std::string_view node = name.substr(name.rfind('/') + 1);
  return node.substr(0, node.rfind("-op"));
}

std::optional<TaskClass> classify_operator(std::string_view name) {
  const std::string_view type = operator_type(name);
  const auto is_any = [&](std::initializer_list<std::string_view> patterns) {
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](auto pattern) { return matches_glob(pattern, type); });
  };
  if (is_any({"StreamSend", "StreamRecv", "StreamSwitch", "StreamActive", "LabelSet", "LabelGoto",
              "LabelSwitch"}))
    return std::nullopt;
  if (is_any({"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "All?oAll*", "NeighborExchange*",
              "Send", "Receive"})) {
    return TaskClass::communication;
  }
  return is_any({"Mem?py*", "Memset*"}) ? TaskClass::memory : classify_kernel(name);
}

}  // namespace

StringId DisplayTimeline::shape_of(const chrome::Event& event) {
  std::string sizes;
  std::string types;
  for (const auto& [key, input] : event.args) {
    if (!key.starts_with("input_")) continue;
    sizes.append(input["shape"].bare()).append(";");
    types.append(input["data_type"].bare()).append(";");
  }
  return intern_shape(sizes, types, builder());
}

void DisplayTimeline::add_task(const chrome::Event& event, int64_t pid) {
  const auto task_class = pid == kCommunicationPid ? TaskClass::communication : classify_operator(event.name);
  if (!task_class) return;
  const bool names_device = pid >= 0 && pid < kAiCpuPid;
  if (names_device && !device_) device_ = pid;
  // A GPU's stream may be written as "Stream #7".
  const std::string_view tid = event.tid.bare();
  const TaskRow row{.start_ns = event.start_ns,
                    .end_ns = event.unfinished ? chrome::kNoTime : event.end_ns,
                    .name = builder().intern(event.name),
                    .task_class = *task_class,
                    .device = names_device ? static_cast<int32_t>(pid) : 0,
                    .stream = parse_integer(tid.substr(tid.find('#') + 1)).value_or(kUnknown),
                    .shape = shape_of(event)};
  const TaskId task =
      task_class == TaskClass::communication ? add_collective(row, builder()) : builder().add_task(row);
  if (!names_device && task != TaskId::none) without_device_.push_back(task);
}

void DisplayTimeline::on_range(const chrome::Event& event) {
  const int64_t pid = number_of(event.pid);
  const auto on_line = [&](int64_t tid, std::string_view word) {
    return event.tid.integer() == tid || event.tid.bare() == word;
  };
  // Both are worked out from the operators.
  if (pid == kOverlapPid || on_line(kScopeNameTid, "Scope Name")) return;
  if (on_line(kStepsTid, "Steps")) {
    const auto count = static_cast<int64_t>(builder().tables().steps.size());
    builder().add_step({event.start_ns, event.end_ns, parse_integer(event.name).value_or(count)});
  } else if (pid == kHostPid || on_line(kHostOperatorsTid, "HostCpuOps") ||
             on_line(kGpuOperatorsTid, "GpuOps")) {
    ScopeRow row = scope_row(event, operator_type(event.name) == "GetNext" ? ScopeKind::data : ScopeKind::op);
    row.shape = shape_of(event);
    builder().add_scope(row);
  } else {
    add_task(event, pid);
  }
}

void DisplayTimeline::on_end() {
  Tables& tables = builder().tables();
  for (const TaskId task : without_device_) tables.tasks.device[task] = device_.value_or(0);
  tables.rank = device_;
}

}  // namespace opscope::ascend
