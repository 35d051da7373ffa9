// The trace.json that XProf derives from an XPlane file for TensorFlow 2 and JAX. Each plane is a process and
// each line a thread, and both are named before their events.
#include "base/text.hpp"
#include "import/chrome/device_api.hpp"
#include "import/chrome/producers.hpp"
#include "import/text_match.hpp"
#include "import/xplane/hlo_text.hpp"
#include "model/task_class.hpp"

namespace opscope::chrome {
namespace {

// TensorFlow calls an operator's event "NODE:Type". Later versions move that into an argument.
bool is_tensorflow_op(std::string_view name) {
  const size_t colon = name.find(':');
  return colon != std::string_view::npos && name.find_first_of(": ", colon + 1) == std::string_view::npos &&
         name.substr(colon + 1).find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == 0;
}

ScopeKind kind_of(const Event& event) {
  const std::string_view name = event.name;
  if (name.starts_with('$')) return ScopeKind::python;
  if (event.arg("correlation_id")) return ScopeKind::runtime;
  if (event.arg("hlo_op")) return xplane::is_collective(name) ? ScopeKind::communication : ScopeKind::op;
  if (contains(name, "IteratorGetNext") || name.starts_with("Iterator::")) return ScopeKind::data;
  if (name.starts_with("backend_compile") || name.ends_with("::Compile")) return ScopeKind::compile;
  return is_tensorflow_op(name) || is_tensorflow_op(event.arg("long_name").bare()) ? ScopeKind::op
                                                                                   : ScopeKind::user;
}

class XprofTimeline final : public Timeline {
 public:
  XprofTimeline() : Timeline("XLA (XProf JSON)") {}

 private:
  void on_range(const Event& event) override {
    const int64_t pid = number_of(event.pid);
    const std::string_view plane = process_name(pid);
    const std::optional<int64_t> gpu = number_after(plane, "/device:GPU:");
    const std::optional<int64_t> device = gpu ? gpu : number_after(plane, "/device:TPU:");
    if (!device) return add_host_range(event);

    // The other lines are views derived from these.
    const std::string_view line = thread_name(pid, number_of(event.tid));
    if (gpu ? line.starts_with("Stream #") : line == "XLA Ops") {
      add_task(event, static_cast<int32_t>(*device), gpu.has_value());
    } else if (line == "Steps" && steps_pid_.value_or(pid) == pid) {
      steps_pid_ = pid;
      const auto index = parse_integer(event.name.substr(event.name.rfind(' ') + 1));
      device_steps_.push_back({event.start_ns, event.end_ns, index.value_or(std::ssize(device_steps_))});
    }
  }

  void add_host_range(const Event& given) {
    Event event = given;
    const ScopeKind kind = kind_of(event);
    if (kind == ScopeKind::python) event.name.remove_prefix(1);
    // Markers are written a picosecond long.
    if (event.name.starts_with("end: ") || (kind == ScopeKind::user && event.start_ns == event.end_ns)) {
      return on_instant(event);
    }
    ScopeRow row = scope_row(event, kind);
    row.flags.synchronizes = kind == ScopeKind::runtime && blocks_for_device(event.name);
    if (kind == ScopeKind::op)
      row.shape = builder().intern(xplane::parse_tensors(event.arg("shape").bare()).shape);
    const std::optional<int64_t> step = event.arg("step_num").integer();
    row.flags.is_step = step.has_value();
    const ScopeId scope = builder().add_scope(row);
    if (scope == ScopeId::none) return;
    if (step) builder().add_step({row.start_ns, row.end_ns, *step, row.thread, row.name});
    if (const auto id = event.arg("correlation_id").integer())
      builder().offer_launch({.id = uint64_t(*id)}, scope);
    if (kind == ScopeKind::communication)
      builder().tables().collectives.push_back({.scope = scope, .name = row.name});
  }

  void add_task(const Event& event, int32_t device, bool is_gpu) {
    TaskRow row{.start_ns = event.start_ns,
                .end_ns = event.end_ns,
                .name = builder().intern(event.name),
                .task_class = classify_kernel(event.name),
                .device = device,
                .stream = number_of(event.tid)};
    if (is_gpu) {
      if (event.arg("memalloc_details") || event.arg("MemFree_details")) return;
      if (!event.arg("kernel_details") &&
          (event.name.starts_with("Memcpy") || event.name.starts_with("Memset"))) {
        row.task_class = TaskClass::memory;
        row.bytes = number_after(event.arg("memcpy_details").bare(), "size:").value_or(kUnknown);
      }
    } else {
      const std::string_view opcode = xplane::parse_instruction(event.name).opcode;
      // These enclose the operators of their bodies.
      if (opcode == "while" || opcode == "conditional" || opcode == "call") return;
      if (xplane::is_collective(opcode)) row.task_class = TaskClass::communication;
      if (opcode == "copy" || opcode.starts_with("copy-") || opcode == "infeed" || opcode == "outfeed") {
        row.task_class = TaskClass::memory;
      }
    }
    const TaskId task = builder().add_task(row);
    if (const auto id = event.arg("correlation_id").integer())
      builder().seek_launch({.id = uint64_t(*id)}, task);
    if (row.task_class == TaskClass::communication) {
      builder().tables().collectives.push_back({.task = task, .name = row.name});
    }
  }

  void on_end() override {
    if (!builder().tables().steps.empty()) return;
    for (const StepRow& step : device_steps_) builder().add_step(step);
  }

  std::optional<int64_t> steps_pid_;
  std::vector<StepRow> device_steps_;
};

}  // namespace

std::unique_ptr<Timeline> xprof_timeline(std::string_view head) {
  const bool has_plane =
      contains(head, "/host:CPU") || contains(head, "/device:GPU:") || contains(head, "/device:TPU:");
  return has_plane && contains(head, "\"process_name\"") ? std::make_unique<XprofTimeline>() : nullptr;
}

}  // namespace opscope::chrome
