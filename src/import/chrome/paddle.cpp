// PaddlePaddle's profiler.
#include <algorithm>
#include <cstdlib>

#include "import/chrome/device_api.hpp"
#include "import/chrome/producers.hpp"
#include "import/chrome/tensors.hpp"
#include "import/text_match.hpp"
#include "model/shape_text.hpp"
#include "model/task_class.hpp"

namespace opscope::chrome {
namespace {

// Each name ends with its own duration: "matmul[1.250 ms]".
std::string_view without_duration(std::string_view name) {
  const bool has_duration = name.ends_with(" ms]") || name.ends_with(" us]");
  return has_duration ? name.substr(0, name.rfind('[')) : name;
}

ScopeKind kind_of(std::string_view category) {
  if (category.starts_with("Operator") || category.ends_with("KernelLaunch") || category == "PythonOp") {
    return ScopeKind::op;
  }
  if (category == "CudaRuntime") return ScopeKind::runtime;
  if (category == "Dataloader") return ScopeKind::data;
  if (category == "Communication") return ScopeKind::communication;
  return category == "Forward" ? ScopeKind::module : ScopeKind::user;
}

class PaddleTimeline final : public Timeline {
 public:
  PaddleTimeline() : Timeline("PaddlePaddle") {}

  void on_metadata(std::string_view key, JsonValue value) override {
    if (key == "deviceProperties") add_device_names(value, builder());
    Timeline::on_metadata(key, value);
  }

 private:
  // One thread is drawn as two, "12(Python)" and "12(C++)", whose ranges nest in each other.
  static Event on_real_thread(Event event) {
    const std::string_view tid = event.tid.bare();
    event.tid = JsonValue(tid.substr(0, tid.find('(')));
    return event;
  }

  // "ts" is cut to the microsecond, which makes neighbours overlap. "start_time" has the fraction, but from
  // an origin of its own, and some versions pass it through a float.
  void refine_times(Event& event) {
    const std::string_view text = event.arg("start_time").bare();
    const auto since_origin_ns = JsonValue(text.substr(0, text.find(' '))).microseconds_as_ns();
    if (!since_origin_ns || *since_origin_ns < 0 || *since_origin_ns >= kTimeLimitNs || event.start_ns < 0 ||
        event.end_ns < event.start_ns || event.end_ns >= kTimeLimitNs) {
      return;
    }
    const int64_t origin_ns = event.start_ns - *since_origin_ns;
    if (!origin_ns_) origin_ns_ = origin_ns;
    const int64_t error_ns = *origin_ns_ - origin_ns;
    if (std::abs(error_ns) > 2000) return;
    event.start_ns += error_ns;
    event.end_ns += error_ns;
  }

  void on_range(const Event& given) override {
    Event event = on_real_thread(given);
    event.name = without_duration(event.name);
    refine_times(event);
    if (event.category == "Kernel" || event.category == "Memcpy" || event.category == "Memset") {
      return add_task(event);
    }
    if (event.category == "ProfileStep") {
      const auto count = static_cast<int64_t>(builder().tables().steps.size());
      return builder().add_step({.start_ns = event.start_ns,
                                 .end_ns = event.end_ns,
                                 .index = number_after(event.name, "#").value_or(count),
                                 .thread = thread_of(event),
                                 .name = builder().intern(event.name)});
    }
    ScopeRow row = scope_row(event, kind_of(event.category));
    row.shape = shape_of(event);
    row.flags.synchronizes = row.kind == ScopeKind::runtime && blocks_for_device(event.name);
    const ScopeId scope = builder().add_scope(row);
    if (scope == ScopeId::none) return;
    if (const auto key = launch_key(event)) builder().offer_launch(*key, scope);
    if (event.category == "Forward") forward_starts_ns_.push_back(event.start_ns);
    if (event.category == "Backward") backward_ends_ns_.push_back(event.end_ns);
  }

  static std::optional<LaunchKey> launch_key(const Event& event) {
    const int64_t id = event.arg("correlation id").integer().value_or(0);
    return id != 0 ? std::optional(LaunchKey{.id = static_cast<uint64_t>(id)}) : std::nullopt;
  }

  // "input_shapes": {"X": [[4, 8]]}, "input_dtypes": {"X": ["FP32"]}
  StringId shape_of(const Event& event) {
    std::map<std::string_view, std::vector<std::string_view>> types;
    event.arg("input_dtypes").for_each_member([&](std::string_view input, JsonValue names) {
      names.for_each_element([&](JsonValue name) { types[input].push_back(element_name(name.bare())); });
    });
    ShapeText text;
    event.arg("input_shapes").for_each_member([&](std::string_view input, JsonValue tensors) {
      std::vector<std::vector<int64_t>> shapes;
      tensors.for_each_element([&](JsonValue dimensions) { shapes.push_back(read_dimensions(dimensions)); });
      std::vector<std::string_view>& names = types[input];
      names.resize(shapes.size());
      if (shapes.size() > 1) text.begin_list();
      for (size_t at = 0; at < shapes.size(); ++at) text.tensor(names[at], shapes[at]);
      if (shapes.size() > 1) text.end_list();
    });
    return builder().intern(text.text());
  }

  void add_task(const Event& event) {
    const TaskRow row{
        .start_ns = event.start_ns,
        .end_ns = event.end_ns,
        .name = builder().intern(event.name),
        .task_class = event.category == "Kernel" ? classify_kernel(event.name) : TaskClass::memory,
        .device = static_cast<int32_t>(number_of(event.pid)),
        .stream = number_of(event.tid),
        .bytes = bytes_of(event.arg("bytes"))};
    const TaskId task = builder().add_task(row);
    if (const auto key = launch_key(event)) builder().seek_launch(*key, task);
    if (row.task_class == TaskClass::communication) {
      builder().tables().collectives.push_back({.task = task, .name = row.name});
    }
  }

  void on_instant(const Event& given) override {
    const Event event = on_real_thread(given);
    if (event.name != "[memory]") return Timeline::on_instant(event);
    // The allocator's own reservations repeat the same memory.
    if (event.category.starts_with("Reserved")) return;
    const std::optional<int64_t> device = number_after(event.arg("place").bare(), ":");
    builder().tables().allocations.push_back(
        {.time_ns = event.start_ns,
         .thread = thread_of(event),
         .device = device ? static_cast<int32_t>(*device) : Allocation::kHost,
         .address = static_cast<uint64_t>(event.arg("addr").integer().value_or(0)),
         .bytes = event.arg("increase_bytes").integer().value_or(0),
         .allocated_bytes = bytes_of(event.arg("current_allocated"))});
  }

  void on_end() override {
    std::ranges::sort(forward_starts_ns_);
    std::ranges::sort(backward_ends_ns_);
    for (StepRow& step : builder().tables().steps) {
      const auto forward = std::ranges::lower_bound(forward_starts_ns_, step.start_ns);
      const auto after_backward = std::ranges::upper_bound(backward_ends_ns_, step.end_ns);
      if (forward == forward_starts_ns_.end() || after_backward == backward_ends_ns_.begin() ||
          after_backward[-1] < *forward) {
        continue;
      }
      step.forward_start_ns = *forward;
      step.backward_end_ns = after_backward[-1];
    }
  }

  std::optional<int64_t> origin_ns_;
  std::vector<int64_t> forward_starts_ns_, backward_ends_ns_;
};

}  // namespace

std::unique_ptr<Timeline> paddle_timeline(std::string_view head) {
  const bool is_paddle = contains(head, "\"span_indx\"") || contains(head, "\"span_index\"") ||
                         (contains(head, "(C++)\"") && contains(head, "\"start_time\""));
  return is_paddle ? std::make_unique<PaddleTimeline>() : nullptr;
}

}  // namespace opscope::chrome
